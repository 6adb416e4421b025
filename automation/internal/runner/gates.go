package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/deploy"
	"github.com/fluxfleet/fluxfleet/automation/internal/notify"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// defaultGateTimeout limits a gate of the fleet file that has no timeout of its own.
const defaultGateTimeout = 5 * time.Minute

// Gates is what running a wave's gates needs, in addition to the plan.
type Gates struct {
	// Custom are the caller's own gates. They run after those of the fleet file.
	Custom []CustomGate
	// Output receives what gate commands print. The record does not, because the output may contain anything.
	Output io.Writer
	// Env overrides variables of the process for gate commands.
	Env environ.Vars
}

// CustomGate is a rollout.Gate.
type CustomGate struct {
	Name  string
	Check func(context.Context, GatedWave) error
}

// GatedWave has the fields of rollout.Wave, which documents them.
type GatedWave struct {
	Run, Name string
	Clusters  []string
}

// finishWave checks a soaked wave's health one last time, and then runs its gates.
func (r *Runner) finishWave(ctx context.Context, journal deploy.Journal, wave *rulebook.Wave) error {
	if wave.Soak > 0 {
		if err := r.recheckWave(ctx); err != nil {
			return err
		}
	}
	return r.judgeWave(ctx, journal)
}

// judgeWave runs the current wave's gates, and records that it passed or was refused. It records nothing if a
// relapse or a person's command has changed the run in the meantime.
func (r *Runner) judgeWave(ctx context.Context, journal deploy.Journal) error {
	current, err := r.currentWave(ctx, rulebook.Check)
	if current == nil {
		return err
	}
	name := current.wave.Name
	untilAborted, stop := r.untilAborted(ctx)
	defer stop()
	gateErr := r.Gates.run(untilAborted, r.Fleet.Dir, current)
	if untilAborted.Err() != nil {
		return context.Cause(ctx) // nil after an abort
	}

	verdict := rulebook.Event{Kind: rulebook.WavePassed, Run: current.run, Wave: name}
	message := "wave " + name + " passed"
	if gateErr != nil {
		message = fmt.Sprintf("wave %s: %v", name, gateErr)
		verdict.Kind = rulebook.GateFailed
		verdict.Message = message
	}
	var applies bool
	err = journal.Decide(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		action := s.Next(time.Now())
		applies = action.Verb == rulebook.Check && action.Wave.Name == name
		if !applies {
			return nil, nil
		}
		return &verdict, nil
	})
	if err == nil && applies {
		r.Notifier.Announce(notify.Event{Wave: name, Message: message})
	}
	return err
}

// run runs the gates in order, and returns the first failure. A wave that changed nothing has none to pass.
func (g Gates) run(ctx context.Context, dir string, current *currentWave) error {
	if current.wave.Settled {
		return nil
	}
	wave := GatedWave{Run: strconv.Itoa(current.run), Name: current.wave.Name}
	for _, known := range current.healthy {
		wave.Clusters = append(wave.Clusters, known.Target.Cluster)
	}
	for n, gate := range current.wave.Gates {
		if err := g.runDeclared(ctx, dir, gate, wave); err != nil {
			return fmt.Errorf("the gate %s failed: %w", cmp.Or(gate.Name, strconv.Itoa(n+1)), err)
		}
	}
	for _, gate := range g.Custom {
		err := await.Call(ctx, current.wave.Timeout, func(ctx context.Context) error { return gate.Check(ctx, wave) })
		if err != nil {
			return fmt.Errorf("the gate %s failed: %w", gate.Name, err)
		}
	}
	return nil
}

// runDeclared runs one gate of the fleet file.
func (g Gates) runDeclared(ctx context.Context, dir string, gate rulebook.Gate, wave GatedWave) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(gate.Timeout, defaultGateTimeout))
	defer cancel()
	if gate.HTTP != "" {
		return pollURL(ctx, gate.HTTP)
	}

	cmd := exec.CommandContext(ctx, gate.Command[0], gate.Command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(g.Env.List(), "FLUXFLEET_RUN="+wave.Run, "FLUXFLEET_WAVE="+wave.Name, "FLUXFLEET_CLUSTERS="+strings.Join(wave.Clusters, " "))
	cmd.Stdout = g.Output
	cmd.Stderr = g.Output
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", gate.Command[0], cmp.Or(ctx.Err(), err))
	}
	return nil
}

// pollURL requests a URL every second, until it responds with a 2xx status or the context ends.
func pollURL(ctx context.Context, address string) error {
	var failure error
	for {
		err := notify.Request(ctx, http.MethodGet, address, "")
		if err == nil {
			return nil
		}
		// An earlier response says more than a request that the deadline cut short.
		if failure == nil || ctx.Err() == nil {
			failure = err
		}
		if await.Sleep(ctx, time.Second) != nil {
			return failure
		}
	}
}
