// Package doctor checks everything that a rollout needs, and continues after each failure. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/plural"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Doctor checks one fleet.
type Doctor struct {
	Fleet    *fleet.Fleet
	Backend  *state.Backend
	Record   *record.Record
	Pulumi   engine.Pulumi
	Clusters cluster.Kinds
	Sources  stacks.Sources
	// Env overrides variables of the process, for signing in to sources.
	Env environ.Vars
	// ListsErr says why the lists under clustersFrom cannot be used. Fleet then has the latest run's clusters.
	ListsErr error
}

// Finding has the fields of rollout.Finding, which documents them.
type Finding struct {
	Subject string
	OK      bool
	Message string
}

// newFinding returns a failure if err is set, and otherwise a success with the given message.
func newFinding(subject, success string, err error) Finding {
	if err != nil {
		return Finding{Subject: subject, Message: err.Error()}
	}
	return Finding{Subject: subject, OK: true, Message: success}
}

// Run returns the findings: on the fleet file, Pulumi and the backend, then on what the clusters share, and then on
// each cluster.
func (d *Doctor) Run(ctx context.Context) []Finding {
	fleetErr := d.Fleet.Validate()
	version, pulumiErr := d.Pulumi.Version()
	findings := []Finding{
		newFinding("fleet", "is valid", fleetErr),
		newFinding("pulumi", cmp.Or(version, "is not on PATH; the first rollout will download it"), pulumiErr),
	}
	if fleetErr != nil {
		return findings
	}

	known, err := state.Clusters(ctx, d.Record)
	if err == nil {
		err = d.checkBackend(ctx, len(known) > 0, version != "")
	}
	findings = append(findings, newFinding("backend", "can be used", err))
	if d.Fleet.HasLists() {
		findings = append(findings, d.checkLists(known))
	}

	shared := &prerequisites{pulumi: d.Pulumi, resolver: pin.Resolver{Env: d.Env, Repositories: new(pin.Repositories)}, findings: map[string]Finding{}}
	names := d.Fleet.Names()
	ofClusters := make([]Finding, len(names))
	await.Each(names, cluster.MaxConcurrentReads, func(n int, name string) {
		ofClusters[n] = d.checkCluster(ctx, name, known[name], shared)
	})
	for _, key := range slices.Sorted(maps.Keys(shared.findings)) {
		findings = append(findings, shared.findings[key])
	}
	return append(findings, ofClusters...)
}

func (d *Doctor) checkLists(known map[string]rulebook.Cluster) Finding {
	err := d.ListsErr
	if err == nil {
		err = d.Fleet.ValidateWith(d.Fleet.CheckOverrides(func(name string) bool { return known[name].Target != nil }))
	}
	return newFinding("clustersFrom", "can be read; the fleet has "+plural.Count(len(d.Fleet.Clusters), "cluster"), err)
}

// checkBackend reads from the backend only if Pulumi is installed, because that would otherwise install it.
func (d *Doctor) checkBackend(ctx context.Context, inUse, hasPulumi bool) error {
	if err := d.Fleet.ValidateWith(d.Backend.Check(inUse)); err != nil || !hasPulumi {
		return err
	}
	if d.Backend.Exists() {
		if err := d.Backend.Engine().Ping(ctx); err != nil {
			return err
		}
	}
	_, err := d.Backend.FingerprintKey(ctx)
	return err
}

func (d *Doctor) checkCluster(ctx context.Context, name string, known rulebook.Cluster, shared *prerequisites) Finding {
	subject, description := "cluster "+name, d.Fleet.Clusters[name]
	resolved, err := description.Resolve(ctx, name, releases.SourcesFor(description, d.Sources))
	if err != nil {
		return newFinding(subject, "", err)
	}
	shared.check(ctx, d.Clusters.Of(resolved), resolved)
	if !releases.ReachableLocally(description) {
		return newFinding(subject, "is left to the workers of the task queue "+description.TaskQueue, nil)
	}

	for _, signIn := range d.Clusters.Of(resolved).SignIns(ctx, resolved) {
		shared.add(resolved, newFinding(signIn.Subject, signIn.Identity, signIn.Err))
	}

	masking := &releases.Resolved{Resolved: resolved}
	advice, err := d.diagnose(ctx, resolved, known)
	switch {
	case err != nil:
		return Finding{Subject: subject, Message: masking.Message(err.Error())}
	case advice.Message == "":
		return Finding{Subject: subject, OK: true, Message: "is reachable"}
	default:
		return Finding{Subject: subject, OK: !advice.BlocksRollout, Message: "is reachable; " + masking.Message(advice.Message)}
	}
}

func (d *Doctor) diagnose(ctx context.Context, r *stacks.Resolved, known rulebook.Cluster) (cluster.Advice, error) {
	connection, err := d.Clusters.Connect(ctx, r, known)
	if errors.Is(err, cluster.ErrUnreachable) {
		return cluster.Advice{}, fmt.Errorf("%w; check the network and your sign-in, as with kubectl, az or aws", err)
	}
	if err != nil {
		return cluster.Advice{}, err
	}
	return connection.Diagnose(ctx, known.Target != nil)
}
