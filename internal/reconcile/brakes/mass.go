package brakes

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/pruner"
)

const (
	// massFloor is the number of deletes that never counts as a mass delete.
	massFloor = 10
	// peakLife is for how long a size that the channel has had counts.
	peakLife = time.Hour
	maxPeaks = 20
)

func mass(s *situation, _ pruner.Candidate) Hold { return Hold{Reason: s.mass} }

func isMass(count, size, limit int) bool { return count > massFloor && count*100 > size*limit }

// massCount is the deletes that are due, set against the channel's size.
type massCount struct {
	deletes int
	// size is what the channel had before the change, and remaining what it would be left with.
	size, remaining int
}

func countDeletes(f *Facts, verdicts []pruner.Verdict) massCount {
	c := massCount{size: f.SizeBefore, remaining: f.Size}
	for _, v := range verdicts {
		marked := v.Marks().Channel != ""
		if !marked {
			c.size++
		}
		if v.Decision == pruner.Deletable {
			c.deletes++
		}
		if marked && (v.Decision == pruner.Deletable || v.Decision == pruner.Terminating) {
			c.remaining--
		}
	}
	// New objects do not thin the share out once it has been found too large.
	c.size = max(c.deletes, cmp.Or(f.State.Brakes.Baseline, c.size))
	return c
}

// massReason says why so many deletes are held, or returns "".
func massReason(f *Facts, verdicts []pruner.Verdict) string {
	c, peak := countDeletes(f, verdicts), largestPeak(f.State.Brakes.Peaks, f.Now)
	switch {
	case isMass(c.deletes, c.size, f.Limit):
		return fmt.Sprintf("is one of %d of the channel's %d objects that would go, which is more than %d%%: check the source", c.deletes, c.size, f.Limit)
	case c.deletes > 0 && isMass(peak-c.remaining, peak, f.Limit):
		return fmt.Sprintf("would leave the channel with %d of the %d objects that it had within the last hour, a loss of more than %d%%: check the source", c.remaining, peak, f.Limit)
	}
	return ""
}

func largestPeak(peaks []record.Peak, now time.Time) int {
	if current := unexpired(peaks, now); len(current) > 0 {
		return current[0].Size
	}
	return 0
}

func unexpired(peaks []record.Peak, now time.Time) []record.Peak {
	return slices.DeleteFunc(slices.Clone(peaks), func(p record.Peak) bool { return !p.Holding && now.Sub(p.Until) >= peakLife })
}

// withPeak adds a size that the channel has had until now.
func withPeak(peaks []record.Peak, size int, now time.Time) []record.Peak {
	// One that is both older and no larger will never count again.
	peaks = slices.DeleteFunc(unexpired(peaks, now), func(p record.Peak) bool { return p.Size <= size })
	until := now.UTC().Truncate(time.Second)
	if len(peaks) == maxPeaks {
		peaks[len(peaks)-1].Until = until // errs towards holding
		return peaks
	}
	return append(peaks, record.Peak{Size: size, Until: until})
}
