package planner

import (
	"context"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Run is a plan together with what it was made from, which the pre-checks need too.
type Run struct {
	Plan rulebook.Plan
	// Number is the next free one when the planning began. The plan is out of date if a run that overlaps it has started since.
	Number int
	// Open are the open runs that overlapped it then.
	Open []OpenRun
	// Ends holds those that it aborts or supersedes as it starts, each with its count of Writes. The plan is also out of date
	// if one of them has written to another cluster since.
	Ends map[int]int
	// Known is what the record holds of each cluster within the run's scope, with digests in the releases of the plan's clusters.
	Known map[string]rulebook.Cluster
	// Whole is what the record holds of each cluster, whatever the scope.
	Whole map[string]rulebook.Cluster
	// Migrated holds the clusters that the record has in its first format, with digests added. The event that starts the run stores them.
	Migrated map[string]rulebook.Cluster
	// NamesByIdentity holds the name under which the record has each cluster.
	NamesByIdentity map[string]string
	// Sources are where references were read from. They cache the outputs of stacks.
	Sources stacks.Sources
	// Descriptions are the frozen descriptions that the record may not have yet, by their keys.
	Descriptions map[string]stacks.Cluster
	// Trees are the trees that it may not have yet, by their keys.
	Trees map[string]pin.Tree
	// Unchecked says, by cluster, what the planner could not check. Warnings say which pins do not move, and why.
	// Failures count as failed pre-checks.
	Unchecked, Warnings, Failures map[string][]string
	// Unplanned describes, by cluster, a change that an unfinished run's step found and that awaits approval.
	Unplanned map[string]string
	// Done says, by cluster, why an unfinished run will not write to it again.
	Done map[string]string

	// passed, rolledBack and seen are as in rulebook.State.
	passed     map[string]map[string]desired.Revision
	rolledBack []string
	seen       map[string]string
	// commits holds those that get a commit status, by cluster.
	commits map[string][]runplan.Commit
	// isAsDescribed says that the request has no option other than its scope.
	isAsDescribed bool
}

// NewRun returns a run of some scope with no waves yet, and with what the record holds now.
func (p *Planner) NewRun(ctx context.Context, scope desired.Scope) (*Run, error) {
	run := &Run{
		Plan:         rulebook.Plan{Scope: scope},
		Sources:      p.NewSources(),
		Ends:         map[int]int{},
		Migrated:     map[string]rulebook.Cluster{},
		Descriptions: map[string]stacks.Cluster{},
		Trees:        map[string]pin.Tree{},
		Unchecked:    map[string][]string{},
		Warnings:     map[string][]string{},
		Failures:     map[string][]string{},
		Unplanned:    map[string]string{},
		Done:         map[string]string{},
		passed:       map[string]map[string]desired.Revision{},
		commits:      map[string][]runplan.Commit{},
	}
	err := p.Record.Read(ctx, func(s *rulebook.State) {
		run.Number = s.NextNumber()
		run.Open = OpenRuns(s, scope)
		run.Known = s.AllKnown(scope)
		run.Whole = s.AllKnown(nil)
		run.NamesByIdentity = maps.Clone(s.Names)
		for wave, revisions := range s.Passed {
			run.passed[wave] = maps.Clone(revisions)
		}
		run.rolledBack = slices.Clone(s.RolledBack)
		run.seen = maps.Clone(s.Seen)
		if latest := s.Latest(); latest != nil {
			run.Plan.SecretsProvider = latest.Plan.SecretsProvider
			run.Plan.Lists = latest.Plan.Lists
		}
	})
	return run, err
}

// Migrate returns what is known of a whole cluster, with digests in its releases. For a run with a scope, the record must
// get those digests before the run starts, since it cannot tell the cluster's syncs apart without them.
func (p *Planner) Migrate(ctx context.Context, run *Run, name string, key []byte) (rulebook.Cluster, error) {
	stored, scope := run.Whole[name], run.Plan.Scope
	if !stored.HasFirstFormat() {
		return stored, nil
	}
	sources := releases.SourcesFor(p.Fleet.Clusters[name], run.Sources)
	sources.AllowMissingSecrets = sources.AllowMissingSecrets || scope != nil
	migrated, err := p.Releases.Migrate(ctx, stored, sources, key)
	if err != nil {
		return stored, err
	}
	run.Known[name] = (&deployed.Entry{Cluster: migrated}).View(scope)
	if scope != nil {
		run.Migrated[name] = migrated
	}
	return migrated, nil
}

// Description returns the frozen description of one of the run's targets, which the record may not have yet.
func (r *Run) Description(ctx context.Context, catalog *releases.Catalog, target *rulebook.Target) (stacks.Cluster, error) {
	if description, isNew := r.Descriptions[target.Description]; isNew {
		return description, nil
	}
	return catalog.Description(ctx, target)
}

// HasChanges reports whether any wave of the plan is expected to change a cluster.
func (r *Run) HasChanges() bool {
	return slices.ContainsFunc(r.Plan.Waves, func(wave rulebook.Wave) bool { return !wave.Settled })
}
