// Package promotion chooses the revision of each sync on each cluster of a rollout. It refuses one that would skip a wave or
// revert a change. The package pinning does the same for what is nested in the syncs.
package promotion

import (
	"context"
	"errors"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// ErrUnchanged is matched when a request with IfChanged has nothing to roll out.
var ErrUnchanged = errors.New("there is nothing new to roll out")

// Rules say how a run chooses its revisions.
type Rules struct {
	// These are as in rollout.Request.
	Revisions     map[string]string
	Select, From  string
	KeepRevisions bool
	Hotfix        bool
	AllowRevert   bool
	SkipChecks    bool
	IfChanged     bool

	// Selected are the clusters of the run, sorted.
	Selected []string
	// Held are the syncs that keep their revisions, as all do with KeepRevisions.
	Held []string

	// Known is what the record holds of each cluster within the run's scope.
	Known map[string]rulebook.Cluster
	// Passed and RolledBack are as in rulebook.State.
	Passed     map[string]map[string]desired.Revision
	RolledBack []string
}

// Promoter chooses the revisions of one run. It is not safe for concurrent use.
type Promoter struct {
	rules     Rules
	fleet     *fleet.Fleet
	resolver  pin.Resolver
	checkouts *pin.Checkouts

	waves  []fleet.Members
	waveOf map[string]string
	// catchingUp caches the results of isCatchingUp.
	catchingUp map[track]bool
	// selectedTracks says of each track whether the run has a cluster on it. It is computed at first use.
	selectedTracks map[track]bool
}

// New returns a promoter that reads the sources through a workspace.
func New(rules Rules, f *fleet.Fleet, w *workspace.Workspace) *Promoter {
	p := &Promoter{
		rules: rules, fleet: f, checkouts: w.Checkouts,
		resolver: pin.Resolver{Env: w.Checkouts.Env, Repositories: &w.Sources.Repositories},
		waves:    f.Members(), waveOf: map[string]string{}, catchingUp: map[track]bool{},
	}
	for _, wave := range p.waves {
		for _, name := range wave.Clusters {
			p.waveOf[name] = wave.Name
		}
	}
	return p
}

// Waves returns the fleet's waves, in order.
func (p *Promoter) Waves() []fleet.Members { return p.waves }

// WaveOf returns the name of a cluster's wave.
func (p *Promoter) WaveOf(clusterName string) string { return p.waveOf[clusterName] }

// IsSelected reports whether the run has a cluster.
func (p *Promoter) IsSelected(clusterName string) bool {
	_, found := slices.BinarySearch(p.rules.Selected, clusterName)
	return found
}

// Subject is one pinnable sync of one cluster.
type Subject struct {
	Cluster string
	// Name is the sync's. All inputs of Sync are literals.
	Name string
	Sync gitops.Sync
	// Pending are the revisions of it that open runs have yet to write to the cluster.
	Pending []Pending
}

// Pending is a revision that an open run has yet to write.
type Pending struct {
	Run int
	desired.Revision
}

// Choice is a subject's revision, and what follows from it for the run.
type Choice struct {
	Revision desired.Revision
	// Supersedes holds the numbers of the open runs that this run must end as it starts.
	Supersedes []int
	// Unchecked says what could not be checked. Failures count as failed pre-checks.
	Unchecked, Failures []string
}

// decision is the work on one subject.
type decision struct {
	*Promoter
	Subject
	Choice
	// known is what the record holds of the cluster, and current the revision that was last written to it.
	known   rulebook.Cluster
	current desired.Revision
}

// Choose returns the revision that a subject is to run. The error matches problem.ErrInvalid if the rules refuse it.
func (p *Promoter) Choose(ctx context.Context, subject Subject) (Choice, error) {
	known := p.rules.Known[subject.Cluster]
	d := &decision{Promoter: p, Subject: subject, known: known, current: known.LastWritten().Revisions[subject.Name]}
	err := d.decide(ctx)
	return d.Choice, err
}

func (d *decision) decide(ctx context.Context) error {
	revision, isFromRecord, err := d.pick(ctx)
	if err != nil {
		return err
	}
	isCurrent := revision.Hash == d.current.Hash && revision.Source == d.current.Source
	switch {
	case isCurrent:
		revision = keepRef(revision, d.current)
	case d.Sync.Git != nil && (isFromRecord || namesNoRef(revision)):
		revision = d.locate(ctx, revision)
	}

	isRequested := d.rules.Revisions[d.Name] != ""
	isNewHotfix := d.rules.Hotfix && !isCurrent
	keepsHotfix := isRequested && d.current.Hotfix && (isCurrent || !d.rules.AllowRevert)
	revision.Hotfix = revision.Hotfix || isNewHotfix || keepsHotfix

	revision = d.checkouts.WithCommit(ctx, d.Sync, revision, d.current)
	d.Revision = pin.ForCluster(d.fleet.Clusters[d.Cluster], revision)
	if err := d.check(ctx); err != nil {
		return err
	}
	isLatest := !isFromRecord && !isRequested && !isCurrent
	return d.checkOpenRuns(ctx, isLatest)
}

// check refuses a revision that reverts a change or skips a wave, unless the request allows that.
func (d *decision) check(ctx context.Context) error {
	revertErr := d.checkRevert(ctx)
	if revertErr != nil && !errors.Is(revertErr, problem.ErrInvalid) {
		return revertErr
	}
	var problems problem.List
	at := problem.Path{"syncs", d.Name}
	problems.Include(at, revertErr)
	if wave := d.skippedWave(); wave != "" {
		problems.Add(at, "wave %s has not verified %s; roll it out there first, or add --hotfix and --reason", wave, health.Short(d.Revision.Hash))
	}
	return problems.Err()
}

// refuse returns a problem at the sync's path.
func (d *decision) refuse(format string, args ...any) error {
	var problems problem.List
	problems.Add(problem.Path{"syncs", d.Name}, format, args...)
	return problems
}
