package rulebook

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// game plays a driver, its clusters and its operators at random. It keeps books of its own, from the
// events alone, and holds the rule book to them.
type game struct {
	*testing.T
	*rand.Rand
	state State
	now   time.Time
	plan  Plan

	wave     int
	approved bool
	paused   bool
	steps    map[string]ClusterState
	wellAt   map[string]time.Time
}

func TestNoRunBreaksTheRules(t *testing.T) {
	outcomes := map[RunState]int{}
	for seed := range uint64(1500) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := &game{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0).UTC()}
			for run := 1; run <= 2; run++ {
				outcomes[g.play(run)]++
			}
		})
	}
	for _, outcome := range []RunState{Succeeded, Failed, Aborted} {
		require.Greater(t, outcomes[outcome], 100, "too few runs end as %s to say much", outcome)
	}
}

func (g *game) play(run int) RunState {
	g.plan, g.wave, g.approved, g.paused, g.steps, g.wellAt = Plan{}, 0, false, false, map[string]ClusterState{}, map[string]time.Time{}
	for w := range 1 + g.IntN(3) {
		wave := Wave{Name: fmt.Sprint(w), Concurrency: 1 + g.IntN(5), Safeguards: Safeguards{Approval: g.IntN(3) == 0, Soak: time.Duration(g.IntN(3)) * time.Hour}}
		if g.IntN(2) == 0 {
			wave.MaxFailures = new(g.IntN(3))
		}
		for c := range 1 + g.IntN(7) {
			name := fmt.Sprint(w, "-", c)
			wave.Targets, g.steps[name] = append(wave.Targets, Target{Cluster: name, Release: Release{Description: fmt.Sprint(run)}}), Pending
		}
		g.plan.Waves = append(g.plan.Waves, wave)
	}
	g.crash()
	g.apply(Event{Kind: RunStarted, Run: run, Plan: &g.plan})

	const troubled = 150 // after so many moves there is no more mischief, and the run must end
	for move := 0; ; move++ {
		require.Less(g, move, troubled+200, "the run neither ends nor waits")
		if g.now = g.now.Add(time.Minute); move < troubled && g.IntN(4) == 0 {
			g.mischief(run)
		} else if g.obey(run, g.state.Next(g.now)) {
			return g.state.Run.Outcome
		}
	}
}

func (g *game) apply(e Event) {
	e.At, e.By = g.now, "someone"
	g.state.Apply(e)
}

func (g *game) inWave(is func(ClusterState) bool) (names []string) {
	if g.wave < len(g.plan.Waves) {
		for _, target := range g.plan.Waves[g.wave].Targets {
			if is(g.steps[target.Cluster]) {
				names = append(names, target.Cluster)
			}
		}
	}
	return names
}

func (g *game) with(state ClusterState) []string {
	return g.inWave(func(s ClusterState) bool { return s == state })
}

func (g *game) budget() int {
	if budget := g.plan.Waves[g.wave].MaxFailures; budget != nil {
		return *budget
	}
	return 0
}

func (g *game) obey(run int, action Action) (ended bool) {
	inFlight, failures := g.with(Updating), len(g.inWave(ClusterState.IsFailure))
	switch action.Verb {
	case Start:
		wave := g.plan.Waves[g.wave]
		require.Contains(g, g.with(Pending), action.Cluster, "it is out of order, or was done before")
		require.True(g, g.approved || !wave.Approval, "it is not approved")
		require.False(g, g.paused)
		require.Less(g, len(inFlight), wave.Concurrency)
		require.LessOrEqual(g, failures, g.budget())
		if wave.MaxFailures != nil {
			require.LessOrEqual(g, failures+len(inFlight), g.budget(), "if all in flight fail, it is one too many")
		}
		g.apply(Event{Kind: ClusterStarted, Run: run, Cluster: action.Cluster})
		g.apply(Event{Kind: ClusterChanging, Run: run, Cluster: action.Cluster, Change: &Change{}})
		g.steps[action.Cluster] = Updating
	case Wait:
		require.NotEmpty(g, inFlight, "it waits for nothing")
		g.finish(run, inFlight[g.IntN(len(inFlight))], g.IntN(12) > 0)
	case Hold:
		require.Empty(g, inFlight)
		require.True(g, g.paused || g.plan.Waves[g.wave].Approval && !g.approved, "nobody is needed")
		require.True(g, g.command(Event{Kind: map[bool]Kind{true: RunResumed, false: WaveApproved}[g.paused], Run: run, Wave: action.Wave.Name}))
	case Soak:
		require.True(g, action.Until.After(g.now))
		g.now = action.Until.Add(-time.Duration(g.IntN(3)) * time.Minute)
	case Check:
		wave := g.plan.Waves[g.wave]
		require.Empty(g, slices.Concat(inFlight, g.with(Pending)), "it passes unverified")
		require.True(g, g.approved || !wave.Approval, "it passes unapproved")
		require.LessOrEqual(g, failures, g.budget())
		require.True(g, g.wave == len(g.plan.Waves)-1 || len(g.with(Healthy)) > 0 || len(g.with(Skipped)) == len(wave.Targets), "nothing has verified it")
		for _, name := range g.with(Healthy) {
			require.GreaterOrEqual(g, g.now.Sub(g.wellAt[name]), wave.Soak)
		}
		if g.IntN(15) == 0 {
			g.apply(Event{Kind: WaveRefused, Run: run, Message: "a gate"})
			require.Equal(g, Failed, g.state.Next(g.now).State)
		} else {
			g.apply(Event{Kind: WavePassed, Run: run})
			g.wave, g.approved = g.wave+1, false
		}
	case End:
		require.Empty(g, inFlight)
		require.Equal(g, g.wave == len(g.plan.Waves), action.State == Succeeded)
		require.True(g, action.State == Succeeded || failures > g.budget() || g.state.Run.Refusal != "" || len(g.with(Healthy)) == 0, "it fails for no reason")
		g.apply(Event{Kind: RunEnded, Run: run, Outcome: action.State})
	case Stop:
		require.Empty(g, inFlight)
		failed := g.inWave(ClusterState.IsFailure)
		return len(failed) == 0 || g.IntN(2) == 0 || !g.command(Event{Kind: ClusterSkipped, Run: run, Cluster: failed[0]})
	}
	return false
}

func (g *game) finish(run int, cluster string, well bool) {
	state := []ClusterState{Unhealthy, Unreachable, NotApplied}[g.IntN(3)]
	if well {
		state, g.wellAt[cluster] = Healthy, g.now
	}
	g.apply(Event{Kind: ClusterFinished, Run: run, Cluster: cluster, Result: &Result{State: state}})
	g.steps[cluster] = state
}

func (g *game) mischief(run int) {
	wave := g.plan.Waves[g.IntN(len(g.plan.Waves))]
	switch roll := g.IntN(40); {
	case roll == 0:
		g.command(Event{Kind: RunAborted, Run: run})
	case roll < 8:
		g.crash()
	case roll < 12:
		g.command(Event{Kind: []Kind{RunPaused, RunResumed}[g.IntN(2)], Run: run})
	case roll < 18:
		g.command(Event{Kind: ClusterSkipped, Run: run, Cluster: wave.Targets[g.IntN(len(wave.Targets))].Cluster})
	case roll < 28:
		g.command(Event{Kind: WaveApproved, Run: run - g.IntN(2), Wave: wave.Name})
	case roll < 30 && len(g.with(Healthy)) > 0 && g.state.Run.Unfinished():
		g.finish(run, g.with(Healthy)[0], false)
	case len(g.with(Updating)) > 0:
		g.finish(run, g.with(Updating)[0], true)
	}
}

func (g *game) command(e Event) (taken bool) {
	if g.state.Allows(e) != nil {
		return false
	}
	switch g.apply(e); e.Kind {
	case WaveApproved:
		g.approved = g.approved || e.Run == g.state.Run.Number && e.Wave == g.plan.Waves[g.wave].Name
	case RunPaused, RunResumed:
		g.paused = e.Kind == RunPaused
	case ClusterSkipped:
		require.NotContains(g, []ClusterState{Updating, Healthy}, g.steps[e.Cluster])
		g.steps[e.Cluster] = Skipped
	}
	return true
}

// crash has a new driver take over, from a snapshot.
func (g *game) crash() {
	snapshot, err := json.Marshal(g.state)
	require.NoError(g, err)
	g.state = State{}
	require.NoError(g, json.Unmarshal(snapshot, &g.state))
	g.apply(Event{Kind: Leased, Lease: &Lease{Holder: fmt.Sprint(g.Uint64())}})
	for _, name := range g.with(Updating) {
		g.steps[name] = Pending
	}
}
