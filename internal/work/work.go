// Package work runs calls side by side, and waits for as long as a context lasts.
package work

import (
	"context"
	"sync"
	"time"
)

// ForEach calls do for 0 to n-1, at most limit at a time, in about that order.
func ForEach(limit, n int, do func(i int)) {
	next := make(chan int)
	var wg sync.WaitGroup
	for range min(limit, n) {
		wg.Go(func() {
			for i := range next {
				do(i)
			}
		})
	}
	for i := range n {
		next <- i
	}
	close(next)
	wg.Wait()
}

// Sleep returns early, with its error, if the context ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Overtime returns a context that ends the grace period after its parent, or when it is cancelled.
func Overtime(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancel(context.WithoutCancel(parent))
	release := context.AfterFunc(parent, func() { time.AfterFunc(grace, end) })
	return ctx, func() {
		release()
		end()
	}
}
