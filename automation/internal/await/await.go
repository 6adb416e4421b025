// Package await waits: for time to pass, for code that a user supplied, and for concurrent work.
package await

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// Sleep waits for a duration. If the context ends first, it returns the context's cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Call runs code that the library's user supplied, and turns a panic or a timeout into an error. Go cannot stop
// a goroutine, so code that ignores its context keeps running after the timeout.
func Call(ctx context.Context, timeout time.Duration, code func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("it did not return within "+timeout.String()))
	defer cancel()
	returned := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				returned <- fmt.Errorf("it panicked: %v", cause)
			}
		}()
		returned <- code(ctx)
	}()
	select {
	case err := <-returned:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Each calls work with each item and its index, at most limit at a time, and returns when all calls have.
func Each[T any](items []T, limit int, work func(index int, item T)) {
	var group errgroup.Group
	group.SetLimit(limit)
	for index, item := range items {
		group.Go(func() error {
			work(index, item)
			return nil
		})
	}
	_ = group.Wait() // no call returns an error
}
