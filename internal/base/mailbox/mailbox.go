// Package mailbox hands news from any goroutine to the one goroutine that owns some state.
package mailbox

import "sync"

// Box holds messages until their receiver takes them. Posting never blocks. The zero value is ready.
type Box[T any] struct {
	mu       sync.Mutex
	messages []T
}

// Post adds a message.
func (b *Box[T]) Post(message T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.messages = append(b.messages, message)
}

// Take removes all messages, and returns them in the order in which they were posted.
func (b *Box[T]) Take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	messages := b.messages
	b.messages = nil
	return messages
}
