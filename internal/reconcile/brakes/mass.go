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
	// massFloor is the largest number of deletes that never counts as a mass delete.
	massFloor = 10
	// peakLife is how long an earlier size of the channel counts for the mass brake.
	peakLife = time.Hour
	maxPeaks = 20
)

func mass(s *situation, _ pruner.Candidate) Hold { return Hold{Reason: s.mass} }

func isMass(count, size, limit int) bool { return count > massFloor && count*100 > size*limit }

// massCount compares the deletes that are due with the channel's size.
type massCount struct {
	deletes int
	// size is the number of objects before the change. remaining is the number of objects after the deletes.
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
	// Once the share of deletes has been found too large, new objects must not make the share smaller.
	c.size = max(c.deletes, cmp.Or(f.State.Brakes.Baseline, c.size))
	return c
}

// massReason says why so many deletes are held, or returns "".
func massReason(f *Facts, verdicts []pruner.Verdict) string {
	c, peak := countDeletes(f, verdicts), largestPeak(f.State.Brakes.Peaks, f.Now)
	switch {
	case isMass(c.deletes, c.size, f.Limit):
		const format = "is one of %d of the channel's %d objects that would go, which is more than %d%%: check the source"
		return fmt.Sprintf(format, c.deletes, c.size, f.Limit)
	case c.deletes > 0 && isMass(peak-c.remaining, peak, f.Limit):
		const format = "would leave the channel with %d of the %d objects that it had within the last hour, " +
			"a loss of more than %d%%: check the source"
		return fmt.Sprintf(format, c.remaining, peak, f.Limit)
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
	expired := func(p record.Peak) bool { return !p.Holding && now.Sub(p.Until) >= peakLife }
	return slices.DeleteFunc(slices.Clone(peaks), expired)
}

// withPeak adds a size that the channel has had until now.
func withPeak(peaks []record.Peak, size int, now time.Time) []record.Peak {
	// An older peak that is not larger than the new peak will never count again.
	peaks = slices.DeleteFunc(unexpired(peaks, now), func(p record.Peak) bool { return p.Size <= size })
	until := now.UTC().Truncate(time.Second)
	if len(peaks) == maxPeaks {
		peaks[len(peaks)-1].Until = until // A larger peak lasts longer instead, which can only hold more deletes.
		return peaks
	}
	return append(peaks, record.Peak{Size: size, Until: until})
}
