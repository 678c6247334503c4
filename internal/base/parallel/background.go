package parallel

import (
	"context"
	"sync"
	"time"
)

// Background runs tasks that a caller may stop waiting for. Such a task continues, and the next caller with the
// same key gets its result. With the zero value, callers wait without a timeout.
type Background[K comparable, V any] struct {
	// Timeout is how long after a task's start its callers wait for it.
	Timeout time.Duration
	// Late is called when a task ends after a caller has stopped waiting for it.
	Late func(K)

	mu    sync.Mutex
	tasks map[K]*task[V]
}

type task[V any] struct {
	began     time.Time
	done      chan struct{}
	result    V
	abandoned bool
}

// Do runs f and returns its result. If a task with the same key is running, or has a result that nobody has
// collected, Do returns that task's result and does not run f. done is false after the timeout, or if ctx ends.
func (b *Background[K, V]) Do(ctx context.Context, key K, f func() V) (result V, done bool) {
	t := b.start(key, f)
	var tooLong <-chan time.Time
	if b.Timeout > 0 {
		tooLong = time.After(b.Timeout - time.Since(t.began))
	}
	select {
	case <-t.done:
	case <-tooLong:
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-t.done:
		if b.tasks[key] == t {
			delete(b.tasks, key)
		}
		return t.result, true
	default:
		t.abandoned = true
		return result, false
	}
}

func (b *Background[K, V]) start(key K, f func() V) *task[V] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if running := b.tasks[key]; running != nil {
		return running
	}
	if b.tasks == nil {
		b.tasks = map[K]*task[V]{}
	}
	t := &task[V]{began: time.Now(), done: make(chan struct{})}
	b.tasks[key] = t
	go func() {
		result := f()
		b.mu.Lock()
		t.result = result
		close(t.done)
		late := t.abandoned && b.Late != nil
		b.mu.Unlock()
		if late {
			b.Late(key)
		}
	}()
	return t
}

// Discard drops the result of a task that has ended, so that the next Do starts a new task.
func (b *Background[K, V]) Discard(key K) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.tasks[key]; t != nil {
		select {
		case <-t.done:
			delete(b.tasks, key)
		default:
		}
	}
}
