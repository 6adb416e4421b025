package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/diag/colors"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

// outcome is what an operation's events told.
type outcome struct {
	changed          bool
	causes, warnings []string
}

// listen reads events while an operation runs. It cannot wait for the channel to close, which never
// happens if the CLI fails before it opens its stream.
func listen(stream <-chan events.EngineEvent, operation func()) outcome {
	done := make(chan struct{})
	result := make(chan outcome)
	go func() {
		var o outcome
		for {
			select {
			case event, open := <-stream:
				if !open {
					stream = nil
				}
				o.note(event.EngineEvent)
			case <-done:
				result <- o
				return
			}
		}
	}()
	operation()
	close(done)
	return <-result
}

func (o *outcome) note(event apitype.EngineEvent) {
	if summary := event.SummaryEvent; summary != nil {
		for op, count := range summary.ResourceChanges {
			o.changed = o.changed || op != apitype.OpSame && op != apitype.OpRead && count > 0
		}
	}
	if d := event.DiagnosticEvent; d != nil && d.Severity == "warning" && resource.URN(d.URN).IsValid() && resource.URN(d.URN).Type().Package() == "fluxfleet" {
		o.warnings = append(o.warnings, oneLine(colors.Never.Colorize(d.Message)))
	}
	if d := event.DiagnosticEvent; d != nil && d.Severity == "error" {
		cause := oneLine(colors.Never.Colorize(d.Message))
		if urn := resource.URN(d.URN); urn.IsValid() && urn.QualifiedType() != resource.RootStackType {
			cause = fmt.Sprintf("%s %s: %s", urn.Type().Name(), urn.Name(), cause)
		}
		if !strings.HasPrefix(cause, "update failed") && !slices.Contains(o.causes, cause) {
			o.causes = append(o.causes, cause)
		}
	}
}

// explain replaces an error of the Automation API, which holds all of the CLI's output, by its cause.
func (o outcome) explain(ctx context.Context, err error) error {
	exit, exited := errors.AsType[*exitError](err)
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case !exited:
		return err
	case len(o.causes) == 1:
		return providerError(o.causes[0])
	case len(o.causes) > 1:
		return fmt.Errorf("%w (and %d more errors)", providerError(o.causes[0]), len(o.causes)-1)
	}
	for text, known := range map[string]error{
		"no stack named":         ErrNoStack,
		"is currently locked by": lockError(exit.stderr),
		"[409] Conflict":         ErrLocked,
		"incorrect passphrase":   ErrPassphrase,
		"passphrase must be set": ErrPassphrase,
	} {
		if strings.Contains(exit.stderr, text) {
			return known
		}
	}
	if _, cause, found := strings.Cut(exit.stderr, "error: "); found {
		return providerError(oneLine(cause))
	}
	return fmt.Errorf("pulumi ended with %w", exit.error)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
