package rollout

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/record"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// frozen is a run that is about to start, or to go on.
type frozen struct {
	// number is that of the latest run, which is this one if it is unfinished.
	number     int
	unfinished bool
	// started and awaitsApproval are about the latest, too.
	started        time.Time
	awaitsApproval bool
	// owesRollback says that the latest has failed, and is yet to be undone.
	owesRollback bool
	plan         rulebook.Plan
	known        map[string]rulebook.Cluster
	sources      stacks.Sources
	// descriptions are those of the plan's targets that the record may lack, by key.
	descriptions map[string]stacks.Cluster
	// names holds each cluster's name by its identity.
	names map[string]string
	// rolledBack are the revisions that a rollback has taken off.
	rolledBack []string
	// found holds, by cluster, a change that an unfinished run's step has found and that waits for approval.
	found map[string]string
	// unchecked holds, by cluster, what the planner could not check.
	unchecked map[string][]string
}

// freezer reads all that a run depends on, and so finds every mistake before anything is changed.
type freezer struct {
	*Driver
	*frozen
	request   Request
	selected  []string
	pins      pin.Resolver
	checkouts *pin.Checkouts
	key       []byte
	members   []fleet.Members
	waveOf    map[string]string
	passed    map[string]map[string]rulebook.Revision

	targets map[string]rulebook.Target
	digest  hash.Hash
	// ways holds the clusters by how they are reached.
	ways map[string]string
	// taken says of each track whether the run has a cluster on it.
	taken map[track]bool
	// lagging holds the answers of catchesUp.
	lagging map[track]bool
	// outage is the first failure that is not the input's fault. Mistakes are reported before it.
	outage error
}

// freeze makes the run that follows the latest.
func (d *Driver) freeze(ctx context.Context, request Request, run *frozen, checkouts *pin.Checkouts) (_ *frozen, err error) {
	run.descriptions, run.unchecked = map[string]stacks.Cluster{}, map[string][]string{}
	z := &freezer{
		Driver: d, frozen: run, request: request, checkouts: checkouts, members: d.fleet.Members(), waveOf: map[string]string{},
		passed: map[string]map[string]rulebook.Revision{}, targets: map[string]rulebook.Target{}, ways: map[string]string{},
		lagging: map[track]bool{},
	}
	inUse := len(run.known) > 0
	if z.selected, err = request.clusters(d.fleet); err != nil {
		return nil, cmp.Or(d.fleet.Check(ctx), err)
	}
	for _, wave := range z.members {
		for _, name := range wave.Clusters {
			z.waveOf[name] = wave.Name
		}
	}
	var encryption error
	if z.pins.Env = d.env; d.home.Check(inUse) == nil { // which is reported with the other mistakes
		z.key, z.outage = d.fingerprintKey(ctx)
		if encryption = d.checkEncryption(ctx, &run.plan, run.known); !errors.Is(encryption, problem.ErrInvalid) {
			z.outage, encryption = cmp.Or(z.outage, encryption), nil
		}
	}
	z.digest = hmac.New(sha256.New, z.key)
	err = d.record.Read(ctx, func(s *rulebook.State) {
		for wave, revisions := range s.Passed {
			z.passed[wave] = maps.Clone(revisions)
		}
	})
	if err != nil {
		return nil, err
	}
	err = d.fleet.Each(d.fleet.Names(), func(name string, c stacks.Cluster) error {
		if !z.isSelected(name) {
			return cmp.Or(c.Validate(name), z.checkPromoted(ctx, name, c))
		}
		return z.add(ctx, name, c)
	}, d.home.Check(inUse), encryption)
	if err = cmp.Or(ctx.Err(), err, z.outage); err != nil {
		return nil, err
	}
	run.plan = rulebook.Plan{
		Request: request.String(), Key: request.Key, Digest: fmt.Sprintf("%.16x", z.digest.Sum(nil)),
		Waves: z.waves(), RollBackOnFailure: d.fleet.OnFailure == "rollback", TakeOver: request.TakeOver, SecretsProvider: d.fleet.SecretsProvider,
		AllowDelete: request.AllowDelete,
	}
	return run, nil
}

func (z *freezer) isSelected(cluster string) bool {
	_, is := slices.BinarySearch(z.selected, cluster)
	return is
}

// add returns a cluster's mistakes.
func (z *freezer) add(ctx context.Context, name string, c stacks.Cluster) error {
	var problems problem.List
	note := func(err error) {
		if errors.Is(err, problem.ErrInvalid) {
			problems.Include(nil, err)
		} else if err != nil && z.outage == nil {
			z.outage = fmt.Errorf("cluster %s: %w", name, err)
		}
	}
	sources := fromAfar(z.frozen.sources, c)
	known, err := z.migrate(ctx, z.frozen.known[name], sources, z.key)
	note(err)
	z.frozen.known[name] = known
	r, target, err := z.resolve(ctx, name, c, sources)
	if note(err); r == nil {
		return c.Validate(name)
	}
	// Each further check runs if its own input is sound.
	unsound := slices.Clone(problems)
	sound := func(at ...string) bool {
		return !slices.ContainsFunc(unsound, func(p problem.Problem) bool {
			shared := min(len(at), len(p.Path))
			return slices.Equal(at[:shared], p.Path[:shared])
		})
	}
	var cluster health.Cluster
	if z.isNear(c) && (len(problems) == 0 || c.Kubernetes != nil && sound("kubernetes")) {
		cluster, err = z.connect(ctx, r)
		note(cmp.Or(err, z.claim(r)))
	}
	if z.outage == nil && sound("flux") && sound("eks") && (len(problems) == 0 || c.Kubernetes != nil) {
		note(z.digestControllers(ctx, name, r.Frozen, &target.Release, known.Held()))
	}
	syncs := r.Syncs()
	for _, sync := range slices.Sorted(maps.Keys(syncs)) {
		if pin.Pinnable(syncs[sync]) && sound("syncs", sync, "git") && sound("syncs", sync, "oci") {
			target.Revisions[sync], err = z.revision(ctx, name, sync, syncs[sync])
			if err == nil {
				err = z.checkPromotion(ctx, name, sync, syncs[sync], target.Revisions[sync])
			}
			note(err)
		}
	}
	if len(problems) > 0 {
		return problems.Map(r.Redact)
	}

	if kept := known.Target; kept == nil || kept.Description != target.Description {
		z.descriptions[target.Description] = r.Frozen
		// If ARM does not answer, the cluster's own step says so, and the others can go ahead.
		err := z.checkInARM(ctx, cluster, known, z.frozen.sources, z.request.TakeOver)
		if errors.Is(err, problem.ErrInvalid) {
			note(err)
		} else if err != nil {
			z.unchecked[name] = append(z.unchecked[name], "what ARM has, since it does not answer: "+r.Redact(err.Error()))
		}
	}
	note(z.digestSyncs(ctx, name, r.Frozen, &target.Release, known.Held()))
	target.Secrets = orNil(r.Fingerprints(z.key, r.Frozen))
	if z.key == nil { // the first step makes one. Without any, a fingerprint would let a secret be guessed
		for path := range target.Secrets {
			target.Secrets[path] = rulebook.UnkeyedFingerprint
		}
	}
	if c.TaskQueue != "" && len(target.Secrets) > 0 { // this machine's need not be those of the workers
		target.Secrets, target.Unpredicted = nil, append(target.Unpredicted, rulebook.SecretPart)
	}
	if z.options.Extra != nil {
		target.Unpredicted = append(target.Unpredicted, rulebook.ExtraPart)
	} else { // its stack is left as it is
		target.Extra = withExtraResources(nil, known.Held().Extra[rulebook.ExtraResources])
	}
	z.targets[name] = target
	fmt.Fprintln(z.digest, name, target.FluxStackDigest(), target.SyncStackDigest())
	return problems.Map(r.Redact).Err()
}

// resolve reads a cluster's references, and begins its target. The cluster keeps the Flux that it has, and
// stays handed over, unless the fleet file names another version.
func (z *freezer) resolve(ctx context.Context, name string, c stacks.Cluster, sources stacks.Sources) (*stacks.Resolved, rulebook.Target, error) {
	last := cmp.Or(z.frozen.known[name].Target, &rulebook.Target{})
	target := rulebook.Target{Cluster: name, Queue: c.TaskQueue, SecretUses: last.SecretUses, FullyBuilt: last.FullyBuilt}
	target.Revisions, target.HandedOver = map[string]rulebook.Revision{}, c.Flux.Force || last.HandedOver
	if installsVersion(c) {
		target.FluxVersion = cmp.Or(c.Flux.Version, last.FluxVersion, flux.DefaultVersion)
	}
	r, err := withInstall(c, target.Release).Resolve(ctx, name, sources)
	if r == nil {
		return nil, target, err
	}
	r.Frozen.Flux.Version, r.Frozen.Flux.Force = c.Flux.Version, c.Flux.Force
	if err == nil {
		target.Description, err = record.Hash(r.Frozen)
	}
	return r, target, err
}

// claim refuses a second cluster that is reached in the same way.
func (z *freezer) claim(r *stacks.Resolved) error {
	way := strings.ToLower(r.CloudID())
	if way == "" {
		way = fmt.Sprintln(r.Kubeconfig())
	}
	if other, taken := z.ways[way]; taken {
		return problem.Errorf("%s is reached in just the same way, and so is the same cluster; give each its own", other)
	}
	z.ways[way] = r.Name
	return nil
}

func concurrencyOf(wave fleet.Members) int {
	return max(1, cmp.Or(wave.Concurrency, &fleet.Amount{Count: fleet.DefaultConcurrency}).Of(len(wave.Clusters)))
}

// safeguardsOf returns what a change must pass in a wave. A rollback neither soaks nor passes gates.
func safeguardsOf(wave fleet.Members, isRollback bool) rulebook.Safeguards {
	safeguards := rulebook.Safeguards{Approval: wave.Approval, ForbidSelfApproval: wave.ForbidSelfApproval}
	if !isRollback {
		safeguards.Soak = wave.Soak
		for _, gate := range wave.Gates {
			safeguards.Gates = append(safeguards.Gates, rulebook.Gate(gate))
		}
	}
	return safeguards
}

func (z *freezer) waves() (waves []rulebook.Wave) {
	for _, members := range z.members {
		wave := rulebook.Wave{Name: members.Name, Concurrency: concurrencyOf(members), Timeout: cmp.Or(members.Timeout, fleet.DefaultTimeout), Settled: true}
		if members.MaxFailures != nil {
			wave.MaxFailures = new(members.MaxFailures.Of(len(members.Clusters)))
		}
		needsApproval := false
		for _, name := range members.Clusters {
			if target, selected := z.targets[name]; selected {
				known := z.frozen.known[name]
				needsApproval = needsApproval || len(known.Unapproved(target.Release)) > 0
				isWritten := len(known.Changes(target.Release))+len(known.Unfinished()) == 0
				wave.Targets, wave.Settled = append(wave.Targets, target), wave.Settled && isWritten && !needsApproval
			}
		}
		// Nothing soaks where nothing changes, and nobody is asked to approve a release a second time.
		wave.OnChange = new(safeguardsOf(members, false))
		if !wave.Settled {
			wave.Safeguards = *wave.OnChange
			wave.Approval = wave.Approval && needsApproval
		}
		if len(wave.Targets) > 0 {
			waves = append(waves, wave)
		}
	}
	return waves
}

// known returns a copy of what the record knows of each cluster.
func (d *Driver) known(ctx context.Context) (map[string]rulebook.Cluster, error) {
	known := map[string]rulebook.Cluster{}
	err := d.record.Read(ctx, func(s *rulebook.State) {
		for name := range s.Clusters {
			known[name] = s.Known(name)
		}
	})
	return known, err
}
