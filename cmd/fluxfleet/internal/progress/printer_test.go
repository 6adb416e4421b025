package progress

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// fixture is a printer with stand-ins for the terminal and the run record. The clock is synctest's.
type fixture struct {
	*Printer
	mu            sync.Mutex
	raw           strings.Builder
	columns, rows int
	run           rollout.Run
	clusters      []rollout.ClusterStatus
}

type lockedWriter struct{ *fixture }

func (w lockedWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.raw.Write(text)
}

// newFixture returns a running run with waves a, b, ... of the given sizes, whose clusters are a1, a2, ...
func newFixture(env map[string]string, sizes ...int) *fixture {
	f := &fixture{columns: 80, rows: 24, run: rollout.Run{ID: "7", State: rollout.Running, Wave: "a", Started: time.Now()}}
	for i, size := range sizes {
		wave := string(rune('a' + i))
		for n := 1; n <= size; n++ {
			f.clusters = append(f.clusters, rollout.ClusterStatus{Name: wave + strconv.Itoa(n), Wave: wave, State: rollout.Pending})
		}
	}
	terminal := describeTerminal(func(name string) string { return env[name] }, func() (int, int) {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.columns, f.rows
	})
	f.Printer = NewPrinter(lockedWriter{f}, terminal)
	return f
}

var xterm = map[string]string{"TERM": "xterm"}

func (f *fixture) status(context.Context) (*rollout.Status, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	run := f.run
	return &rollout.Status{Run: &run, Clusters: slices.Clone(f.clusters)}, nil
}

func (f *fixture) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
}

// report records a cluster's state and sends its event, as a driver does. For a failure it returns Failure's result.
func (f *fixture) report(cluster string, state rollout.ClusterState, message string) string {
	f.change(func() {
		i := slices.IndexFunc(f.clusters, func(c rollout.ClusterStatus) bool { return c.Name == cluster })
		f.clusters[i].State = state
		if IsFailure(state) {
			f.clusters[i].Message = message
		}
	})
	e := rollout.Event{At: time.Now(), Wave: cluster[:1], Cluster: cluster, State: state, Message: message}
	if IsFailure(state) {
		return f.Failure(e)
	}
	f.Event(e)
	return ""
}

func (f *fixture) warn(cluster, message string) {
	f.Event(rollout.Event{At: time.Now(), Wave: cluster[:1], Cluster: cluster, State: rollout.Updating, Message: message, Warning: true})
}

func (f *fixture) output() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.raw.String()
}

var (
	erasure = regexp.MustCompile(`\r(?:\x1b\[(\d+)A)?\x1b\[J`)
	styling = regexp.MustCompile(`\x1b\[(\d+m|\?7[lh])`)
	clock   = regexp.MustCompile(`\d\d:\d\d:\d\d `)
)

// after lets time pass, and returns what a terminal would then show, without the times of events.
func (f *fixture) after(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	raw := styling.ReplaceAllString(f.output(), "")
	erasures := erasure.FindAllStringSubmatch(raw, -1)
	shown := ""
	for i, text := range erasure.Split(raw, -1) {
		shown += text
		if i < len(erasures) {
			up, _ := strconv.Atoi(erasures[i][1])
			lines := strings.SplitAfter(shown, "\n")
			shown = strings.Join(lines[:len(lines)-1-up], "")
		}
	}
	return clock.ReplaceAllString(shown, "")
}

func TestTheLiveViewFollowsARunAndIsErased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(xterm, 1, 2)
		ctx, interrupt := context.WithCancel(t.Context())
		stop := f.Follow(ctx, f.status)
		f.after(100 * time.Millisecond)
		f.report("a1", rollout.Updating, "installing Flux")
		assert.Contains(t, f.after(5500*time.Millisecond), `… Run 7  5s
  … Wave a  updating  5s  0/1 healthy, 1 updating
    … a1  updating        5s  installing Flux
  · Wave b  pending  0/2 healthy
    · b1  pending
    · b2  pending
`)
		f.report("a1", rollout.Healthy, "healthy")
		f.change(func() { f.run.State, f.run.SoakEnds = rollout.Soaking, f.run.Started.Add(time.Minute) })
		assert.Contains(t, f.after(4500*time.Millisecond), "  … Wave a  soaking (50s left)  10s  1/1 healthy\n    ✓ a1  healthy         5s\n")

		f.change(func() { f.run.State, f.run.Wave = rollout.Running, "b" })
		f.report("b1", rollout.Updating, "installing Flux")
		f.report("b2", rollout.Updating, "installing Flux")
		f.after(2 * time.Second)
		f.report("b1", rollout.Unhealthy, "web is down")
		interrupt()
		shown := f.after(time.Minute + 200*time.Millisecond)
		assert.Contains(t, shown, `… Run 7  1m12s
  ✓ Wave a  passed  11s  1/1 healthy
    ✓ a1  healthy         5s
  … Wave b  updating  1m2s  0/2 healthy, 1 failed, 1 updating
    ✗ b1  unhealthy       2s  web is down
    … b2  updating      1m2s  installing Flux
`)
		assert.Equal(t, 1, strings.Count(shown, "Run 7"), "the view is redrawn in place")
		stop()
		assert.NotRegexp(t, "Run 7|Wave", f.after(time.Second))
	})
}

func TestWarningsScrollAboveTheLiveView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(xterm, 1)
		stop := f.Follow(t.Context(), f.status)
		f.report("a1", rollout.Updating, "installing Flux")
		f.warn("a1", "another account must allow the role")
		f.report("a1", rollout.Healthy, "healthy")
		f.after(time.Second)
		stop()
		assert.Equal(t, "… a1: another account must allow the role\n", f.after(0))
	})
}

func TestATerminalKeepsWarningsAndCausesButNoRoutineSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(xterm, 2)
		stop := f.Follow(t.Context(), f.status)
		f.report("a1", rollout.Updating, "web is down")
		f.warn("a2", "a warning")
		assert.Contains(t, f.after(1200*time.Millisecond), "web is down")
		f.report("a1", rollout.Unhealthy, "timed out: web is down")
		f.report("a2", rollout.Unhealthy, "db is down")
		stop()
		assert.Equal(t, "… a2: a warning\n✗ a1: timed out: web is down\n✗ a2: db is down\n", f.after(0))
	})
}

func TestTheLiveViewFitsTheTerminal(t *testing.T) {
	for _, size := range [][2]int{{80, 24}, {40, 10}, {12, 3}, {5, 2}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(xterm, 10, 900, 90)
			f.columns, f.rows = size[0], size[1]
			f.run.Wave = "b"
			f.report("b700", rollout.Updating, "started")
			f.report("b800", rollout.Unhealthy, strings.Repeat("障害", 100))
			f.clusters[809].Seconds = 1
			f.raw.Reset()
			defer f.Follow(t.Context(), f.status)()
			shown := f.after(time.Second)
			assert.Less(t, strings.Count(shown, "\n"), f.rows, shown)
			for line := range strings.SplitSeq(shown, "\n") {
				wide := strings.Count(line, "障") + strings.Count(line, "害")
				assert.Less(t, len([]rune(line))+wide, f.columns, line)
			}
			if f.rows >= 10 {
				assert.Regexp(t, `(?s)Wave a.*Wave b.*b700.*b800.*Wave c.*more lines`, shown)
			}
		})
	}
}

func TestANarrowedTerminalHasItsRewrappedLinesErased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(xterm, 1)
		stop := f.Follow(t.Context(), f.status)
		require.Equal(t, "… Run 7  1s\n  … Wave a  updating  1s  0/1 healthy\n    · a1  pending\n", f.after(time.Second))
		f.change(func() { f.columns = 20 })
		stop()
		assert.True(t, strings.HasSuffix(f.output(), "\r\x1b[4A\x1b[J"), "%q", f.output())
	})
}

func TestAResumedRollbackShowsItsOwnClustersLastWaveFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(xterm, 2, 1)
		f.run.Rollback, f.run.Started = true, time.Now().Add(-time.Hour)
		f.clusters[1].State = rollout.Healthy // left by an earlier run
		f.clusters[2].State, f.clusters[2].Seconds = rollout.Healthy, 42
		defer f.Follow(t.Context(), f.status)()
		assert.Equal(t, `… Rollback, run 7  1h0m1s
  ✓ Wave b  passed  1/1 healthy
    ✓ b1  healthy        42s
  … Wave a  updating  1s  0/1 healthy
    · a1  pending
`, f.after(time.Second))
	})
}

func TestAnEndedRunIsNotShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(xterm, 1)
		f.run.Ended = time.Now()
		defer f.Follow(t.Context(), f.status)()
		assert.Empty(t, f.after(time.Second))
	})
}

func TestOtherOutputIsNeverErased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(xterm, 1)
		stop := f.Follow(t.Context(), f.status)
		f.after(time.Second)
		fmt.Fprint(f, "smoke test...")
		assert.Equal(t, "smoke test...", f.after(time.Second))
		fmt.Fprint(f, " ok\n")
		assert.Regexp(t, `^smoke test... ok\n… Run 7`, f.after(time.Second))
		fmt.Fprint(f, "no newline")
		f.Event(rollout.Event{At: time.Now(), Wave: "a", Message: "wave a passed"})
		stop()

		f.Prompt("Approve? ")
		fmt.Fprint(lockedWriter{f}, "y\n") // the terminal's echo
		defer f.Follow(t.Context(), f.status)()
		assert.Regexp(t, `^smoke test... ok\nno newline\n· wave a passed\nApprove\? y\n… Run 7`, f.after(time.Second))
	})
}

func TestTextFromAClusterCannotControlTheTerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(xterm, 2)
		defer f.Follow(t.Context(), f.status)()
		f.report("a1", rollout.Updating, "a\x1b]0;title\ab")
		f.warn("a1", "f\x1b[2Jg")
		f.report("a2", rollout.Unhealthy, "c\x1b[2J\r\nd\u009b\u202ee")
		shown := f.after(1200 * time.Millisecond)
		assert.NotRegexp(t, "[\x1b\a\r\u009b\u202e]", shown)
		assert.Contains(t, shown, "c [2J  d  e\n")
	})
}

func TestTheEnvironmentChoosesColorAndPlainLines(t *testing.T) {
	outputIn := func(env map[string]string) (output string) {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(env, 1)
			defer f.Follow(t.Context(), f.status)()
			f.report("a1", rollout.Healthy, "healthy")
			f.after(time.Second)
			output = clock.ReplaceAllString(f.output(), "")
		})
		return output
	}
	assert.Contains(t, outputIn(xterm), green+"✓")
	colorless := outputIn(map[string]string{"TERM": "xterm", "NO_COLOR": "1"})
	assert.Contains(t, colorless, "Run 7")
	assert.NotRegexp(t, `\x1b\[\d+m`, colorless)
	assert.Equal(t, "✓ a1: healthy\n", outputIn(map[string]string{"TERM": "dumb"}))
	assert.Nil(t, DetectTerminal(new(strings.Builder), func(string) string { return "xterm" }))
}

func TestAGateMayLeaveAProcessHoldingItsOutput(t *testing.T) {
	f := newFixture(xterm)
	output, drain, err := f.SubprocessOutput()
	require.NoError(t, err)
	gate := exec.Command("sh", "-c", "echo checked; sleep 0.3 &")
	gate.Stdout, gate.WaitDelay = output, 10*time.Millisecond
	require.NoError(t, gate.Run())
	drain()
	assert.Equal(t, "checked\n", f.output())
}
