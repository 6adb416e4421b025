// Package progress prints a driver's events. A pipe gets one plain line for each event. A terminal
// also gets a live view of the run, which is redrawn in place below all other output.
package progress

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

const (
	// pollInterval is how often the live view reads the run record.
	pollInterval = time.Second
	// redrawInterval is how often the live view is redrawn, if it has changed.
	redrawInterval = 200 * time.Millisecond
)

// Printer writes events and other text to one stream. It is safe for concurrent use.
type Printer struct {
	mu     sync.Mutex
	screen screen
	// board is the state behind the live view. It is nil except during Follow on a terminal.
	board *board
	// steps holds, for each cluster that is updating, the latest event that was printed as a line.
	steps map[string]rollout.Event
}

// NewPrinter returns a printer that writes to out. With a nil terminal it prints plain lines only.
func NewPrinter(out io.Writer, terminal *Terminal) *Printer {
	return &Printer{screen: screen{out: out, terminal: terminal}, steps: map[string]rollout.Event{}}
}

// Write prints text above the live view. While the text ends in the middle of a line, the view stays hidden.
func (p *Printer) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.screen.write(text)
}

// Prompt prints a question whose answer the user types on the same line. The terminal echoes the newline
// that ends it. Prompt must not be called during Follow.
func (p *Printer) Prompt(question string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.screen.write([]byte(question)) // the answer can still be read
	p.screen.midLine = false
}

// Event prints an event as a line, or shows it in the live view.
func (p *Printer) Event(e rollout.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.State != "" {
		delete(p.steps, e.Cluster)
	}
	if p.board != nil {
		p.board.applyEvent(e)
		isRoutineStep := e.State == rollout.Updating && !e.Warning
		isBareState := e.Cluster != "" && e.Message == string(e.State)
		if isRoutineStep || isBareState {
			return
		}
	}
	if e.State == rollout.Updating {
		p.steps[e.Cluster] = e
	}
	p.printLine(e)
}

// Failure prints a cluster's failure as a line, also on a terminal, so that the cause is there even if the
// process is killed later. It returns a reference to the line that has the cause.
//
// A cluster often fails for the reason that it was last seen waiting for. If a line has already given that
// reason, the new line refers to it instead of repeating it.
func (p *Printer) Failure(e rollout.Event) (reference string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	step, hasStep := p.steps[e.Cluster]
	delete(p.steps, e.Cluster)
	if p.board != nil {
		p.board.applyEvent(e)
	}

	reference = referenceTo(e)
	prefix, endsWithStep := strings.CutSuffix(e.Message, step.Message)
	if hasStep && endsWithStep && (prefix == "" || strings.HasSuffix(prefix, ": ")) {
		reference = referenceTo(step)
		e.Message = prefix + reference
	}
	p.printLine(e)
	return reference
}

func referenceTo(e rollout.Event) string { return "see " + e.At.Format(time.TimeOnly) + " above" }

func (p *Printer) printLine(e rollout.Event) {
	if p.board != nil {
		p.screen.endLine()
	}
	subject := ""
	if e.Cluster != "" {
		subject = e.Cluster + ": "
	}
	line := fmt.Sprintf("%s %s %s%s\n", e.At.Format(time.TimeOnly), Mark(e.State), subject, e.Message)
	_, _ = p.screen.write([]byte(redact.Printable(line))) // a closed stream must not stop the run
}

// Follow shows the live view until stop is called, which erases it. It does nothing without a terminal.
// The view appears once readStatus reports an unfinished run. It keeps running after ctx ends, because
// an interrupted run still waits for the updates in progress.
func (p *Printer) Follow(ctx context.Context, readStatus func(context.Context) (*rollout.Status, error)) (stop func()) {
	if p.screen.terminal == nil {
		return func() {}
	}
	p.mu.Lock()
	p.board = &board{}
	p.mu.Unlock()

	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	// There are two loops, so that a slow backend does not freeze the elapsed times.
	loops.Go(func() { every(ctx, pollInterval, func() { p.poll(ctx, readStatus) }) })
	loops.Go(func() { every(ctx, redrawInterval, p.redraw) })
	return func() {
		cancel()
		loops.Wait()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.board = nil
		p.screen.draw(nil)
		p.screen.endLine()
	}
}

func (p *Printer) poll(ctx context.Context, readStatus func(context.Context) (*rollout.Status, error)) {
	readAt := time.Now()
	status, err := readStatus(ctx)
	if err != nil {
		return // the view keeps what it has, and the run itself reports a backend that stays down
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.board.applyStatus(status, readAt)
}

func (p *Printer) redraw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, height := p.screen.terminal.Size()
	p.screen.draw(p.board.view(time.Now(), maxViewHeight(height)))
}

// maxViewHeight leaves a row for the cursor and, on all but a small terminal, a third of the rows for other output.
func maxViewHeight(terminalHeight int) int {
	const smallView = 8
	return min(terminalHeight-1, max(smallView, terminalHeight*2/3))
}

// every calls do at once, and then at each interval until ctx ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		do()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// Mark returns the symbol that precedes a cluster's state.
func Mark(state rollout.ClusterState) string {
	switch {
	case state == rollout.Healthy:
		return "✓"
	case IsFailure(state):
		return "✗"
	case state == rollout.Updating:
		return "…"
	default:
		return "·"
	}
}

// IsFailure reports whether a cluster in this state has failed.
func IsFailure(state rollout.ClusterState) bool {
	return state == rollout.Unhealthy || state == rollout.Unreachable || state == rollout.NotApplied
}
