// Package overview describes a whole fleet for a dashboard: what runs where, what is on its way, and how each run has fared. It
// combines the run record with health checks that were made earlier, and so contacts no cluster and no Git host.
//
// The portal's API serves its types, so fields may be added, but a JSON name must never change.
package overview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/recordview"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/automation/report"
)

// Overview is a fleet at one moment.
type Overview struct {
	// Status has the result of each cluster's latest health check.
	Status *report.Status `json:"status"`
	// Waves are those of the fleet file, in order.
	Waves []Wave `json:"waves"`
	// Syncs are sorted by name.
	Syncs []Sync `json:"syncs"`
	// Runs are the open runs, and each ended one that no overlapping run has followed. The newest is first.
	Runs []Run `json:"runs"`
}

// StandingFor returns a text that changes with what an open run has left to do or, for any other ID, with the freezes, windows
// and suspensions that a new run would meet.
func (o *Overview) StandingFor(run string) string {
	for _, open := range o.Runs {
		if open.ID == run {
			return Standing(open.Waves...)
		}
	}
	standing := fmt.Sprint(o.Waves, o.Status.Freezes)
	for _, c := range o.Status.Clusters {
		if c.State == report.Suspended {
			standing += " " + c.Name
		}
	}
	return standing
}

// LastMilestone returns when a run last started or ended, or a wave passed.
func (o *Overview) LastMilestone() time.Time {
	times := []time.Time{{}}
	for _, run := range o.Runs {
		times = append(times, run.Started, run.Ended)
		for _, wave := range run.Waves {
			times = append(times, wave.Passed)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// Wave is one wave of the fleet file.
type Wave struct {
	Name string `json:"name"`
	// Approval says that a change needs an approval to enter it.
	Approval bool `json:"approval,omitempty"`
	// Closed says that it is outside its windows. Opens is when the next one opens, if any does.
	Closed bool      `json:"closed,omitempty"`
	Opens  time.Time `json:"opens,omitzero"`
	// Frozen counts its frozen clusters.
	Frozen int `json:"frozen,omitempty"`
}

// Check is the result of one health check of a cluster. It contains no secret.
type Check struct {
	// At is when it began.
	At time.Time `json:"at"`
	// Health is healthy, unhealthy or unreachable, and Message gives the cause.
	Health  report.ClusterState `json:"health"`
	Message string              `json:"message,omitempty"`
	// Tree is what Flux applies, and FluxVersion is the version that its controllers are labelled with. They are set on request,
	// as far as the cluster shows them.
	Tree        []health.Object `json:"tree,omitempty"`
	FluxVersion string          `json:"fluxVersion,omitempty"`
	// Following names what Flux updates without a run, each with the reason. It is set with the tree.
	Following []string `json:"following,omitempty"`

	result rulebook.Result
	// touched is the cluster's deployed.Entry.Touched before the check. If that has changed, the check is out of date.
	touched time.Time
}

// Reader reads the overview of one fleet. It is safe for concurrent use.
type Reader struct {
	Fleet    *fleet.Fleet
	Record   *record.Record
	Releases *releases.Catalog
	// Inspect checks the health of a cluster, and only reads.
	Inspect func(ctx context.Context, known rulebook.Cluster, withTree bool) releases.Inspection
	// URLCache outlives the reader. It holds the URL of each source that has been looked up.
	URLCache *sync.Map
}

// Check checks the health of a cluster now. A cluster that cannot be reached is a result, and not an error.
func (r Reader) Check(ctx context.Context, name string, withTree bool) (Check, error) {
	check := Check{At: time.Now().UTC()}
	var known rulebook.Cluster
	err := r.Record.Read(ctx, func(s *rulebook.State) {
		if entry := s.Clusters[name]; entry != nil {
			known = entry.View(nil)
			check.touched = entry.Touched
		}
	})
	switch {
	case err != nil:
		return Check{}, err
	case known.Target == nil:
		return Check{}, errors.New("its health is not checked, since nothing has been rolled out to it")
	case r.Fleet.Clusters[name].TaskQueue != "":
		return Check{}, fmt.Errorf("its health is not checked, since only the workers of task queue %s reach it", r.Fleet.Clusters[name].TaskQueue)
	}
	found := r.Inspect(ctx, known, withTree)
	check.result = found.Result
	check.Health = report.ClusterState(found.State)
	check.Message = found.Message
	check.Tree = found.Tree
	check.FluxVersion = found.FluxVersion
	check.Following = found.Following
	if errors.Is(ctx.Err(), context.Canceled) { // a deadline that has passed makes the cluster unreachable
		return Check{}, ctx.Err()
	}
	return check, nil
}

// Status returns the status of the fleet, with those of some checks, by cluster, that nothing has outdated.
func (r Reader) Status(ctx context.Context, checks map[string]Check) (status *report.Status, err error) {
	err = r.Record.Read(ctx, func(s *rulebook.State) { status = r.status(s, recordview.Of(s), checks) })
	return status, err
}

func (r Reader) status(s *rulebook.State, view *recordview.View, checks map[string]Check) *report.Status {
	status, steps := view.Fleet(r.Fleet), view.Steps()
	for i := range status.Clusters {
		c := &status.Clusters[i]
		check, wasChecked := checks[c.Name]
		entry := s.Clusters[c.Name]
		if !wasChecked || entry == nil || !entry.Touched.Equal(check.touched) || c.State == report.Unlisted {
			continue
		}
		lastSeen := c.Revisions
		if c.State == report.Suspended { // Flux is not meant to keep it healthy
			c.Revisions = check.result.Revisions
			c.CheckedAt = check.At
		} else {
			recordview.AddHealth(c, steps[c.Name], check.result, check.At)
		}
		if len(check.result.Revisions) == 0 {
			c.Revisions = lastSeen
		}
	}
	return status
}

// Overview returns the overview, with checks as for Status.
func (r Reader) Overview(ctx context.Context, checks map[string]Check) (*Overview, error) {
	overview := &Overview{Waves: []Wave{}, Runs: []Run{}}
	members, urls := r.Fleet.Members(), r.gitURLs(ctx)
	err := r.Record.Read(ctx, func(s *rulebook.State) {
		b := r.newBuilder(s, checks, urls)
		overview.Status = b.status
		overview.Syncs = b.syncs(members)
		for _, wave := range members {
			overview.Waves = append(overview.Waves, b.wave(wave))
		}
		for _, run := range slices.Backward(s.Runs) {
			if run.Unfinished() || !run.HasSuccessor {
				overview.Runs = append(overview.Runs, b.run(run))
			}
		}
	})
	return overview, err
}

// builder describes one state of the record.
type builder struct {
	fleet  *fleet.Fleet
	state  *rulebook.State
	known  map[string]rulebook.Cluster
	status *report.Status
	// clusters holds the entries of status by name.
	clusters map[string]*report.ClusterStatus
	commits  commits
	now      time.Time
	// freezes are those in force now.
	freezes []rulebook.Freeze
}

func (r Reader) newBuilder(s *rulebook.State, checks map[string]Check, urls map[string]string) *builder {
	view := recordview.Of(s)
	b := &builder{
		fleet: r.Fleet, state: s, known: view.Known, status: r.status(s, view, checks),
		clusters: map[string]*report.ClusterStatus{}, commits: recordedCommits(urls, s, view.Known), now: time.Now(),
	}
	b.freezes = s.Freezes.Active(b.now)
	for i, c := range b.status.Clusters {
		b.clusters[c.Name] = &b.status.Clusters[i]
	}
	return b
}

func (b *builder) wave(members fleet.Members) Wave {
	wave := Wave{Name: members.Name, Approval: members.Approval}
	planned := &rulebook.Wave{Name: members.Name, Windows: members.Schedule()}
	if hold := b.state.ClosureOf(planned, false, b.now).Window(); hold != nil {
		wave.Closed = true
		wave.Opens = hold.Until
	}
	for _, name := range members.Clusters {
		if b.isFrozen(name) {
			wave.Frozen++
		}
	}
	return wave
}

func (b *builder) isFrozen(name string) bool {
	target := &rulebook.Target{Cluster: name, Labels: b.fleet.Clusters[name].Labels}
	return slices.ContainsFunc(b.freezes, func(f rulebook.Freeze) bool { return f.Covers(target) })
}
