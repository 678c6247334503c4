package main

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"channeld.io/channeld/internal/reconcile/result"
)

const (
	barWidth = 24
	// A command that ends within barDelay shows no bar.
	barDelay  = 300 * time.Millisecond
	barPeriod = 50 * time.Millisecond
)

// progressBar is one line of a terminal that is drawn over and over.
type progressBar struct {
	enabled bool

	mu      sync.Mutex
	text    string
	pending *time.Timer
	began   time.Time
	shown   bool
}

func newProgressBar(enabled bool) *progressBar {
	return &progressBar{enabled: enabled, began: time.Now()}
}

func (b *progressBar) progress(step string, done, total int) {
	if !b.enabled || total == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	filled := barWidth * min(done, total) / total
	bar := strings.Repeat("=", filled) + strings.Repeat(" ", barWidth-filled)
	b.text = fmt.Sprintf("%s [%s] %d/%d", step, bar, min(done, total), total)
	if b.pending == nil {
		b.pending = time.AfterFunc(max(barPeriod, barDelay-time.Since(b.began)), b.draw)
	}
}

func (b *progressBar) draw() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending = nil
	if b.text != "" {
		fmt.Fprint(stderr, "\r\x1b[K"+b.text)
		b.shown = true
	}
}

// waiting shows how many objects a result still waits for.
func (b *progressBar) waiting(r *result.Result) {
	done := r.AsDeclared - r.Count(result.Unready) + r.Count(result.Deleted)
	left := r.Count(result.Unready, result.Waiting, result.Terminating, result.Pending, result.Held, result.Failed)
	b.progress("waiting", max(0, done), done+left)
}

func (b *progressBar) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = ""
	if b.shown {
		fmt.Fprint(stderr, "\r\x1b[K")
		b.shown = false
	}
}
