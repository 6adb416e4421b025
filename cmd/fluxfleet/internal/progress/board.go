package progress

import (
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// board is the state of the run that the live view shows. The run record supplies the waves, the
// clusters that have not started, and the work of earlier processes. Events supply what is newer.
type board struct {
	// run is nil until an unfinished run has been read.
	run *rollout.Run
	// waves are in the order in which the run updates them.
	waves    []*waveRow
	clusters map[string]*clusterRow
}

type waveRow struct {
	name     string
	clusters []*clusterRow
	// started and ended are zero for a wave that this process did not see in progress.
	started, ended time.Time
}

type clusterRow struct {
	name    string
	state   rollout.ClusterState
	message string
	// started is when its update began, and took is how long that lasted once it has ended.
	started time.Time
	took    time.Duration
	// lastEvent is the time of its latest event.
	lastEvent time.Time
}

func (b *board) cluster(name string) *clusterRow {
	if b.clusters == nil {
		b.clusters = map[string]*clusterRow{}
	}
	if b.clusters[name] == nil {
		b.clusters[name] = &clusterRow{name: name}
	}
	return b.clusters[name]
}

func (c *clusterRow) setState(state rollout.ClusterState, at time.Time) {
	switch {
	case state == c.state:
		return
	case state == rollout.Updating:
		c.started = at
		c.took = 0
	case state == rollout.Pending:
		c.took = 0
	case c.state == rollout.Updating:
		c.took = at.Sub(c.started)
	}
	c.state = state
	c.message = ""
}

func (b *board) applyEvent(e rollout.Event) {
	if e.Cluster == "" || e.State == "" {
		return
	}
	c := b.cluster(e.Cluster)
	c.setState(e.State, e.At)
	c.lastEvent = e.At
	if e.Message != string(e.State) {
		c.message = e.Message
	}
}

// applyStatus merges in a status whose reading began at readAt.
func (b *board) applyStatus(status *rollout.Status, readAt time.Time) {
	run := status.Run
	if run == nil || !run.Ended.IsZero() {
		b.run = nil
		return
	}
	if b.run == nil || b.run.ID != run.ID {
		b.waves = nil
	}
	b.run = run

	earlier := map[string]*waveRow{}
	for _, wave := range b.waves {
		earlier[wave.name] = wave
	}
	b.waves = nil
	for _, recorded := range status.Clusters {
		c := b.cluster(recorded.Name)
		if !b.includes(recorded) {
			continue
		}
		if !c.lastEvent.After(readAt) {
			c.applyRecord(recorded, readAt)
		}
		if len(b.waves) == 0 || b.waves[len(b.waves)-1].name != recorded.Wave {
			wave := &waveRow{name: recorded.Wave}
			if before := earlier[wave.name]; before != nil {
				wave.started, wave.ended = before.started, before.ended
			}
			b.waves = append(b.waves, wave)
		}
		wave := b.waves[len(b.waves)-1]
		wave.clusters = append(wave.clusters, c)
	}
	if run.Rollback {
		slices.Reverse(b.waves)
	}
	b.timeWaves(readAt)
}

// includes reports whether the run covers a cluster. A status also lists the rest of the fleet, each
// cluster with the health that an earlier run left it in but with no duration.
func (b *board) includes(recorded rollout.ClusterStatus) bool {
	if !b.cluster(recorded.Name).lastEvent.Before(b.run.Started) {
		return true
	}
	isFromEarlierRun := recorded.Seconds == 0 && (recorded.State == rollout.Healthy || recorded.State == rollout.Unhealthy)
	return recorded.State != rollout.Unlisted && !isFromEarlierRun
}

func (c *clusterRow) applyRecord(recorded rollout.ClusterStatus, readAt time.Time) {
	c.setState(recorded.State, readAt)
	if recorded.State == rollout.Updating {
		return // only events say what it is doing
	}
	c.message = recorded.Message
	if recorded.Seconds > 0 {
		c.took = time.Duration(recorded.Seconds * float64(time.Second))
	}
}

// currentWave returns the index of the first wave that has not passed.
func (b *board) currentWave() int {
	if b.run.Wave == "" {
		return len(b.waves)
	}
	return slices.IndexFunc(b.waves, func(wave *waveRow) bool { return wave.name == b.run.Wave })
}

// timeWaves starts the current wave's clock, and stops those of the waves that have passed.
func (b *board) timeWaves(now time.Time) {
	current := b.currentWave()
	for i, wave := range b.waves {
		switch {
		case i == current && wave.started.IsZero():
			wave.started = now
			for _, c := range wave.clusters {
				if c.started.After(b.run.Started) && c.started.Before(wave.started) {
					wave.started = c.started
				}
			}
		case i < current && !wave.started.IsZero() && wave.ended.IsZero():
			wave.ended = now
		}
	}
}
