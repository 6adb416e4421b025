package engine

import (
	"context"
	"sync"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
)

// preparation is an Update.Prepare in progress. Pulumi needs a third of a second to start and to derive its key, so
// what must only precede the first write runs meanwhile.
type preparation struct {
	done chan struct{}
	err  error
}

// startPreparation runs prepare, which may be nil, in the background. The caller must wait for it.
func startPreparation(prepare func() error) *preparation {
	p := &preparation{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		if prepare != nil {
			p.err = prepare()
		}
	}()
	return p
}

func (p *preparation) wait() error {
	<-p.done
	return p.err
}

// before returns a program that first waits for the preparation. Pulumi deletes nothing after a program has failed.
func (p *preparation) before(program pulumi.RunFunc) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		if err := p.wait(); err != nil {
			return err
		}
		return program(ctx)
	}
}

// thenTimeout returns a context that ends with ErrTimeout some time after the preparation has.
func (p *preparation) thenTimeout(ctx context.Context, timeout time.Duration) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var timer sync.WaitGroup
	timer.Go(func() {
		<-p.done
		if await.Sleep(ctx, timeout) == nil {
			cancel(timeoutError(timeout))
		}
	})
	return ctx, func() {
		cancel(nil)
		timer.Wait()
	}
}
