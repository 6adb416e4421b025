package store

import (
	"context"
	"fmt"
	"time"
)

// WithDeadline returns a store whose operations fail with context.DeadlineExceeded after a timeout.
func WithDeadline(s Store, timeout time.Duration) Store { return timeoutStore{s, timeout} }

type timeoutStore struct {
	Store
	timeout time.Duration
}

func (d timeoutStore) Create(ctx context.Context, key string, data []byte) error {
	_, err := runWithTimeout(ctx, d.timeout, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, d.Store.Create(ctx, key, data)
	})
	return err
}

func (d timeoutStore) Get(ctx context.Context, key string) ([]byte, error) {
	return runWithTimeout(ctx, d.timeout, func(ctx context.Context) ([]byte, error) { return d.Store.Get(ctx, key) })
}

func (d timeoutStore) List(ctx context.Context, prefix string, limit int) ([]string, error) {
	return runWithTimeout(ctx, d.timeout, func(ctx context.Context) ([]string, error) { return d.Store.List(ctx, prefix, limit) })
}

// runWithTimeout runs an operation in its own goroutine, because a system call that hangs on a network file system
// ignores the context. After a timeout, the goroutine keeps running until that call returns.
func runWithTimeout[T any](ctx context.Context, timeout time.Duration, operation func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := operation(ctx)
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(timeout):
		var none T
		return none, fmt.Errorf("the store did not answer within %s: %w", timeout, context.DeadlineExceeded)
	}
}
