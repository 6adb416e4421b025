package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/record"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// ErrNothingToRollBack is matched when no cluster has anything to go back to.
var ErrNothingToRollBack = errors.New("there is nothing to roll back")

// RollbackRequest adjusts a rollback. The zero value is ready for use.
type RollbackRequest struct {
	// AllowDelete is as in a Request. What the undone change created needs no entry, unless a
	// PersistentVolumeClaim would go.
	AllowDelete []string
	// SkipChecks goes ahead even if the earlier revision cannot be downloaded or built from this machine.
	SkipChecks bool
	// Key is as in a Request.
	Key string
}

// String returns the request as a command line.
func (r RollbackRequest) String() string {
	return strings.TrimSpace("rollback " + Request{AllowDelete: r.AllowDelete, SkipChecks: r.SkipChecks}.String())
}

// Rollback returns each cluster that the latest change reached to the revisions, settings and values that it
// had just before. It is a run of its own, which ends any unfinished one, and needs no approval.
// Controllers, rights and secrets stay as they are. The run's Notes say what is and is not restored, and
// Options.OnEvent hears them before the first write.
func (d *Driver) Rollback(ctx context.Context) (*Status, error) {
	return d.RollbackWith(ctx, RollbackRequest{})
}

// RollbackWith is Rollback for a request.
func (d *Driver) RollbackWith(ctx context.Context, request RollbackRequest) (*Status, error) {
	if _, _, err := d.StartRollbackWith(ctx, request); err != nil {
		return nil, err
	}
	return d.Continue(ctx, false)
}

// StartRollback is to Rollback as Start is to Rollout. The key, if any, is as a Request's. If another
// driver is at work, it aborts that one's run, and waits for it to stop.
func (d *Driver) StartRollback(ctx context.Context, key string) (id string, isNew bool, err error) {
	return d.StartRollbackWith(ctx, RollbackRequest{Key: key})
}

// StartRollbackWith is StartRollback for a request.
func (d *Driver) StartRollbackWith(ctx context.Context, request RollbackRequest) (id string, isNew bool, err error) {
	if err := checkAllowDelete(request.AllowDelete); err != nil {
		return "", false, err
	}
	if id, err := d.startedWith(ctx, request.Key, request.String()); id != "" || err != nil {
		return id, false, err
	}
	run, err := d.latest(ctx)
	switch err = cmp.Or(d.fleet.Each(nil, nil, d.home.Check(run.number > 0)), err); {
	case err != nil:
		return "", false, err
	case run.unfinished && run.plan.Rollback && !run.awaitsApproval: // that one is planned anew, as its secret may be back
		return strconv.Itoa(run.number), false, nil
	}
	// This comes first, since what a driver at work changes is among what is to be undone.
	if err := d.awaitLease(ctx, d.options.Grace+leaseDuration, d.abortUnfinished); err != nil {
		return "", false, err
	}

	checkouts := &pin.Checkouts{Env: d.env}
	defer checkouts.Close()
	run.plan = rulebook.Plan{Request: request.String(), Rollback: true, Key: request.Key, AllowDelete: request.AllowDelete, SecretsProvider: run.plan.SecretsProvider}
	run.descriptions, run.found = map[string]stacks.Cluster{}, nil
	planner := &rollbackPlanner{driver: d, run: run, checkouts: checkouts, notes: map[string][]string{}}
	if err := planner.plan(ctx); err != nil {
		return "", false, err
	}
	if err := (&inspector{Driver: d, checkouts: checkouts, skipsChecks: request.SkipChecks}).checkRun(ctx, run); err != nil {
		return "", false, err
	}
	return d.start(ctx, run)
}

// rollbackPlanner fills in the plan of a rollback.
type rollbackPlanner struct {
	driver    *Driver
	run       *frozen
	checkouts *pin.Checkouts
	key       []byte
	// notes holds the clusters by what is to be said of them.
	notes map[string][]string
}

func (p *rollbackPlanner) plan(ctx context.Context) (err error) {
	d, run := p.driver, p.run
	var undo map[string]*rulebook.Target
	if err := d.record.Read(ctx, func(s *rulebook.State) { undo = maps.Clone(s.Undo) }); err != nil {
		return err
	}
	if run.known, err = d.known(ctx); err != nil {
		return err
	}
	if p.key, err = d.fingerprintKey(ctx); err != nil {
		return err
	}
	var refusals []error
	for _, members := range slices.Backward(d.fleet.Members()) { // the most valuable first
		size := len(members.Clusters)
		wave := rulebook.Wave{
			Name: members.Name, Concurrency: concurrencyOf(members), Timeout: cmp.Or(members.Timeout, fleet.DefaultTimeout),
			MaxFailures: new(2 * size), Settled: true, // one that fails must not keep the others from going back
			OnChange: new(safeguardsOf(members, true)),
		}
		for _, name := range members.Clusters {
			before, changed := undo[name]
			if changed && before == nil {
				p.note(name, "stays as it is, since it has no earlier healthy release")
			} else if changed {
				target, err := p.targetBefore(ctx, before)
				if err != nil {
					refusals = append(refusals, fmt.Errorf("cluster %s: %w", name, err))
				}
				wave.Targets = append(wave.Targets, target)
			}
		}
		if len(wave.Targets) > 0 {
			run.plan.Waves = append(run.plan.Waves, wave)
		}
	}
	run.plan.Notes = byLine(p.notes)
	if len(run.plan.Waves) == 0 {
		return withLines(ErrNothingToRollBack, run.plan.Notes)
	}
	return errors.Join(refusals...)
}

func (p *rollbackPlanner) note(cluster, note string) { p.notes[note] = append(p.notes[note], cluster) }

// targetBefore returns the cluster as it is now, with the syncs and values that it had.
func (p *rollbackPlanner) targetBefore(ctx context.Context, before *rulebook.Target) (target rulebook.Target, err error) {
	d, name := p.driver, before.Cluster
	stored, sources := p.run.known[name], fromAfar(p.run.sources, d.fleet.Clusters[name])
	known, err := d.migrate(ctx, stored, sources, p.key)
	if err != nil {
		return target, err
	}
	known.ChangeBegan = cmp.Or(known.ChangeBegan, p.run.started) // a first-format snapshot lacks it
	p.run.known[name] = known
	if before, err = d.migrateTarget(ctx, before, stored, sources, p.key); err != nil {
		return target, err
	}
	description, err := p.descriptionBefore(ctx, known.Target, before)
	if err != nil {
		return target, err
	}
	r, err := withInstall(description, known.Held()).Resolve(ctx, name, sources)
	if err != nil {
		return target, err
	}
	if description.AKS != nil || description.EKS != nil {
		granted, err := d.earlier(ctx, known, sources)
		if err != nil {
			return target, err
		}
		if err := checkRights(ctx, granted, r); err != nil {
			return target, err
		}
	}

	// The secrets are those from before, so that the step can tell a restored one from a new one.
	target = *known.Target
	target.Secrets, target.Extra, target.Unpredicted = before.Secrets, before.Extra, nil
	if target.Revisions, err = p.locate(ctx, r, before.Revisions, known.Held().Revisions); err != nil {
		return target, err
	}
	if target.Description, err = record.Hash(description); err != nil {
		return target, err
	}
	p.run.descriptions[target.Description] = description
	if err := d.digestSyncs(ctx, name, description, &target.Release, before.Release); err != nil {
		return target, err
	}
	p.announce(r, before.Release, known.Held(), target.Release)
	return target, nil
}

// descriptionBefore takes the syncs and values from the earlier release, and all else from the one that runs.
func (p *rollbackPlanner) descriptionBefore(ctx context.Context, held, before *rulebook.Target) (stacks.Cluster, error) {
	now, err := p.driver.description(ctx, held)
	if err != nil {
		return now, err
	}
	old, err := p.driver.description(ctx, before)
	if err != nil {
		return now, err
	}
	old = old.WithSecretsOf(now)
	now.Syncs, now.Values, now.Secrets, now.HelmValues = old.Syncs, old.Values, old.Secrets, old.HelmValues
	if now.AKS != nil && old.AKS != nil {
		now.AKS.Configurations = old.AKS.Configurations
	}
	return now, nil
}

// locate makes sure that Flux can still fetch each commit that it does not hold. The pre-checks report a
// source that cannot be read, and an artifact that is gone.
func (p *rollbackPlanner) locate(ctx context.Context, r *stacks.Resolved, before, held map[string]rulebook.Revision) (map[string]rulebook.Revision, error) {
	revisions, syncs := maps.Clone(before), r.Syncs()
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if before[name].Hash == held[name].Hash && before[name].Source == held[name].Source {
			revisions[name] = held[name]
			continue
		}
		if syncs[name].Git == nil {
			continue
		}
		located, err := p.checkouts.Locate(ctx, syncs[name], before[name])
		if pin.IsMissing(err) {
			return nil, conflict{fmt.Errorf("the earlier revision %s of sync %s is on no branch or tag, so Flux could not fetch it; "+
				"push it to a branch, or roll another revision out", health.Short(located.Hash), name)}
		}
		revisions[name] = forCluster(r.Frozen, located)
	}
	return revisions, nil
}

// announce says what the rollback restores on a cluster, and what it does not.
func (p *rollbackPlanner) announce(r *stacks.Resolved, before, held, planned rulebook.Release) {
	expected := planned
	expected.Secrets, expected.Extra = held.Secrets, held.Extra
	if r.Frozen.TaskQueue == "" && p.key != nil {
		expected.Secrets = r.Fingerprints(p.key, r.Frozen)
	}
	var restored, kept []rulebook.Difference
	for _, change := range expected.Changes(held) {
		now, was := expected.Secrets[change.Name], held.Secrets[change.Name]
		switch {
		case change.Part == rulebook.RevisionPart && planned.Revisions[change.Name].Hash != "":
			change.Name += " to " + health.Short(planned.Revisions[change.Name].Hash)
		case change.Part != rulebook.SecretPart:
		case rulebook.IsOfInstall(change.Name) || was == rulebook.UnknownFingerprint:
			continue
		case now != "" && was != "" && now != before.Secrets[change.Name]:
			p.note(r.Name, "will write a new value of "+change.String()+", which its wave must approve like any change; to avoid that, set it back and roll back again")
			continue
		}
		restored = append(restored, change)
	}
	for _, change := range before.Changes(expected) {
		was, isUnknown := before.Secrets[change.Name], held.Secrets[change.Name] == rulebook.UnknownFingerprint
		isSecret := change.Part == rulebook.SecretPart && was != rulebook.UnknownFingerprint && !isUnknown && was != held.Secrets[change.Name]
		if isSecret || change.Part == rulebook.ControllersPart || change.Part == rulebook.ExtraPart {
			kept = append(kept, change)
		}
	}
	p.note(r.Name, "restores "+cmp.Or(rulebook.Describe(restored), "nothing"))
	if len(kept) > 0 {
		p.note(r.Name, "will not restore "+rulebook.Describe(kept)+"; to undo that, change it back and roll out")
	}
	if before.FluxVersion != "" && before.FluxVersion != held.FluxVersion {
		p.note(r.Name, "had Flux "+before.FluxVersion+"; set flux.version to that to return to it")
	}
	for name, sync := range r.Syncs() {
		if !pin.Pinnable(sync) {
			p.note(r.Name, "will not restore the revision of sync "+name+", which follows its source")
		}
	}
}

// checkRights refuses a description that needs more of its cloud than is granted.
func checkRights(ctx context.Context, granted []*stacks.Resolved, r *stacks.Resolved) error {
	has, err := granted[0].Keeping(granted...).Render(ctx, fleetstack.Flux)
	needs, needsErr := granted[0].Keeping(append(granted, r)...).Render(ctx, fleetstack.Flux)
	if err = cmp.Or(err, needsErr); err == nil && len(compareResources(has, needs)) > 0 {
		err = conflict{errors.New("its earlier source needs a right that has since been removed; restore that source in the fleet file, and roll out")}
	}
	return err
}
