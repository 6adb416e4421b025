package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/pinning"
	"github.com/fluxfleet/fluxfleet/automation/internal/promotion"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// draft collects the targets of a new run, one cluster at a time.
type draft struct {
	planner  *Planner
	request  Request
	promoter *promotion.Promoter
	pinner   *pinning.Pinner
	run      *Run
	// key is the fingerprint key. It is nil until the fleet's first run has created it.
	key []byte

	targets map[string]*rulebook.Target
	// jobs are for the targets that may have something nested.
	jobs []*pinning.Job
	// namesByAddress finds two clusters that have the same connection settings.
	namesByAddress map[string]string
	// leftOut are the clusters that have a sync of the run's scope, and no Flux yet.
	leftOut []string
	// outage is the first failure that is not the input's fault. It is reported only if the input has no problem.
	outage error
}

// report keeps a failure that is not the input's fault as the outage, and returns any other.
func (d *draft) report(name string, err error) error {
	if err == nil || errors.Is(err, problem.ErrInvalid) {
		return err
	}
	if d.outage == nil {
		d.outage = fmt.Errorf("cluster %s: %w", name, err)
	}
	return nil
}

// addCluster makes a cluster's target, and returns the problems in its description.
func (d *draft) addCluster(ctx context.Context, name string, c stacks.Cluster) error {
	var problems problem.List
	report := func(err error) { problems.Include(nil, d.report(name, err)) }

	sources := releases.SourcesFor(c, d.run.Sources)
	if d.run.Plan.Scope == nil {
		_, err := d.planner.Migrate(ctx, d.run, name, d.key)
		report(err)
	}
	known := d.run.Known[name]
	withVersions, values := d.pinner.ReadValues(name, c, known, sources)
	r, target, err := d.resolve(ctx, name, c, withVersions)
	report(err)
	if r == nil {
		return c.Validate(name)
	}

	// So that all problems are reported at once, each further check runs if its own input is valid. What depends
	// on a cloud can only be checked if the whole description is.
	invalid := slices.Clone(problems)
	traits := c.Traits()
	canCheck := func(key string) bool {
		return len(problems) == 0 || !traits.HasCloudResources && isValidAt(invalid, key)
	}
	var opened cluster.Cluster
	if releases.ReachableLocally(c) && canCheck(traits.Key) {
		opened, err = d.planner.Clusters.Of(r).Open(ctx, r)
		duplicateErr := d.claimAddress(r)
		report(cmp.Or(err, duplicateErr))
	}
	if d.outage == nil && target.Scope == nil && canCheck("flux") {
		report(d.planner.Releases.DigestControllers(ctx, name, r.Frozen, &target.Release, known.LastWritten()))
	}
	syncs := r.Syncs()
	for _, syncName := range slices.Sorted(maps.Keys(syncs)) {
		if pin.Pinnable(syncs[syncName]) && isValidAt(invalid, "syncs", syncName, "git") && isValidAt(invalid, "syncs", syncName, "oci") {
			target.Revisions[syncName], err = d.chooseRevision(ctx, r, syncName, syncs[syncName])
			report(err)
		}
	}
	if len(problems) > 0 {
		return problems.Map(r.Redact)
	}

	if known.Target == nil || known.Target.Description != target.Description {
		d.run.Descriptions[target.Description] = r.Frozen
		if opened != nil {
			report(d.preflight(ctx, opened, r, known))
		}
	}
	report(d.planner.Releases.DigestSyncs(ctx, name, r.Frozen, &target.Release, known.LastWritten()))
	d.fingerprint(&target, r, known)
	target.Pins = values.Pins
	d.run.Warnings[name] = append(d.run.Warnings[name], values.Warnings...)
	target.IsFlat = d.outage == nil && d.pinner.IsFlat(ctx, target, syncs, known.Target)
	if !target.IsFlat {
		d.jobs = append(d.jobs, &pinning.Job{Target: &target, Description: r.Frozen, Sources: sources, Known: known})
	}
	d.targets[name] = &target
	d.run.NoteCommits(d.planner.Fleet, name, r.Frozen, target.Release, known.Promoted.ReleaseOrZero())
	return problems.Map(r.Redact).Err()
}

// isValidAt reports whether none of the problems lies at, above or below a path.
func isValidAt(problems problem.List, at ...string) bool {
	return !slices.ContainsFunc(problems, func(p problem.Problem) bool {
		shared := min(len(at), len(p.Path))
		return slices.Equal(at[:shared], p.Path[:shared])
	})
}

// resolve reads a cluster's references, and starts its target. The cluster keeps the Flux version that it has
// unless the fleet file names another, and keeps flux.force once that has been set.
func (d *draft) resolve(ctx context.Context, name string, c stacks.Cluster, sources stacks.Sources) (*stacks.Resolved, rulebook.Target, error) {
	last := cmp.Or(d.run.Known[name].Target, &rulebook.Target{})
	target := rulebook.Target{Cluster: name, Queue: c.TaskQueue, Labels: c.Labels, SecretUses: last.SecretUses, FullyBuilt: last.FullyBuilt}
	target.Revisions = map[string]desired.Revision{}
	target.Scope = d.run.Plan.Scope
	target.Shared = last.Shared // DigestSyncs replaces it, unless there is a scope
	target.HandedOver = c.Flux.Force || last.HandedOver
	if releases.InstallsVersion(c) {
		target.FluxVersion = cmp.Or(c.Flux.Version, last.FluxVersion, flux.DefaultVersion)
	}

	r, err := releases.WithInstall(c, target.Release).Resolve(ctx, name, sources)
	if r == nil {
		return nil, target, err
	}
	// The stored description has only what the fleet file says. The release remembers the rest.
	r.Frozen.Flux.Version = c.Flux.Version
	r.Frozen.Flux.Force = c.Flux.Force
	if err != nil {
		return r, target, err
	}
	target.Description, err = record.DescriptionHash(r.Frozen)
	return r, target, err
}

// claimAddress refuses a second cluster with the same cloud ID, or the same kubeconfig and context.
func (d *draft) claimAddress(r *stacks.Resolved) error {
	address := strings.ToLower(r.CloudID())
	if address == "" {
		kubeconfig, _ := r.Kubeconfig()
		address = fmt.Sprintf("%q", kubeconfig)
	}
	if other, isTaken := d.namesByAddress[address]; isTaken {
		return problem.Errorf("%s has the same connection settings, and so is the same cluster; give each its own", other)
	}
	d.namesByAddress[address] = r.Name
	return nil
}

// preflight returns the problems that the cluster's own checks find. An outage is only noted: the cluster's deploy
// step repeats the checks, and the other clusters can go ahead.
func (d *draft) preflight(ctx context.Context, opened cluster.Cluster, r *stacks.Resolved, known rulebook.Cluster) error {
	earlier := func(ctx context.Context) ([]*stacks.Resolved, error) {
		return d.planner.Releases.ResolveWritten(ctx, known, d.run.Sources)
	}
	err := opened.Preflight(ctx, earlier, d.request.TakeOver)
	if err == nil || errors.Is(err, problem.ErrInvalid) {
		return err
	}
	api := cmp.Or(d.planner.Clusters.Of(r).Traits().ProxyAPI, "the cluster")
	note := fmt.Sprintf("what %s has, since it does not respond: %s", api, r.Redact(err.Error()))
	d.run.Unchecked[r.Name] = append(d.run.Unchecked[r.Name], note)
	return nil
}

// fingerprint adds the fingerprints of the secrets to a target, and marks the parts that only its step can read.
func (d *draft) fingerprint(target *rulebook.Target, r *stacks.Resolved, known rulebook.Cluster) {
	target.Secrets = target.Scope.Secrets(r.ReferenceFingerprints(d.key, r.Frozen))
	if d.key == nil { // a fingerprint without a key would let a reader of the record guess the secret
		for path := range target.Secrets {
			target.Secrets[path] = rulebook.UnkeyedFingerprint
		}
	}
	if !releases.ReachableLocally(r.Frozen) && len(target.Secrets) > 0 { // its workers may have other secrets
		target.Secrets = nil
		target.Unpredicted = append(target.Unpredicted, desired.SecretPart)
	}
	if d.planner.Releases.HasExtra() {
		target.Unpredicted = append(target.Unpredicted, desired.ExtraPart)
	} else { // the extra stack of an earlier driver is left as it is
		target.Extra = releases.WithExtraResources(nil, known.LastWritten().Extra[desired.ExtraResources])
	}
}
