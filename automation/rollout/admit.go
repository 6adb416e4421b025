package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

var errAwaitsApproval = errors.New("the wave must be approved first")

// findRelease completes the planned release with what only the step can read, and sees that the wave
// admits it. It writes nothing but the resources of Extra, and those only once they are admitted.
func (d *deployment) findRelease(ctx context.Context) (err error) {
	sources := d.sources
	if d.options.Extra != nil { // the session's must not read the outputs of Extra before its update
		sources = d.Driver.sources()
	}
	d.isMigrated = d.known.Verified != nil && d.known.Verified.IsFirstFormat() || d.known.Promoted != nil && d.known.Promoted.IsFirstFormat()
	if d.known, err = d.migrate(ctx, d.known, sources, d.key); err != nil {
		return err
	}
	frozen, err := d.description(ctx, d.planned)
	if err != nil {
		return err
	}
	if err := d.checkDigests(ctx, frozen); err != nil {
		return err
	}
	held := d.known.Held()
	if d.planned.IsFirstFormat() || slices.Contains(d.planned.Unpredicted, rulebook.SecretPart) {
		d.found.Secrets = held.Secrets // until they are read
	}
	d.found.Unpredicted, d.found.Extra = nil, held.Extra
	if d.options.Extra != nil && !d.plan.Rollback && d.simulated == nil {
		if err := d.updateExtra(ctx); err != nil {
			return err
		}
	}

	if d.contact, err = d.describeAt(ctx, &d.found, d.sources, stacks.Cluster.Resolve); err != nil {
		return err
	}
	d.found.Secrets = orNil(d.resolved.Fingerprints(d.key, frozen))
	d.found.Extra = orNil(withExtraResources(d.extraFingerprints(d.resolved, d.key), d.found.Extra[rulebook.ExtraResources]))
	if d.plan.Rollback {
		d.keepControllerSecrets(held)
	}
	values, err := d.resolved.ValuesFingerprint(d.key)
	if err != nil {
		return err
	}
	d.written = maps.Clone(d.known.Fingerprints)
	if d.written == nil {
		d.written = map[string]string{}
	}
	d.wanted = map[string]string{valuesFingerprint: values, string(fleetstack.Flux): d.found.FluxStackDigest(), string(fleetstack.Sync): d.found.SyncStackDigest()}
	if d.plan.Rollback { // which leaves the controllers alone
		d.wanted[string(fleetstack.Flux)] = d.written[string(fleetstack.Flux)]
	}
	return d.admit(ctx)
}

// keepControllerSecrets notes that a rollback does not write the secrets of Flux's own install.
func (d *deployment) keepControllerSecrets(held rulebook.Release) {
	for path := range d.found.Secrets {
		if rulebook.IsOfInstall(path) {
			d.found.Secrets[path] = held.Secrets[path]
		}
	}
}

// checkDigests refuses to write anything but what was planned, and what the earlier waves have run. The
// description is frozen, but a file of manifests and the build of fluxfleet are not.
func (d *deployment) checkDigests(ctx context.Context, frozen stacks.Cluster) error {
	name, planned, held, found := d.planned.Cluster, d.planned.Release, d.known.Held(), &d.found.Release
	if planned.IsFirstFormat() {
		found.HandedOver = frozen.Flux.Force || held.HandedOver
		if installsVersion(frozen) {
			found.FluxVersion = withInstall(frozen, planned).Flux.Version
		}
	}
	if err := d.digestSyncs(ctx, name, frozen, found, planned); err != nil {
		return err
	}
	if d.plan.Rollback {
		found.Controllers, found.ControllersKey = held.Controllers, held.ControllersKey
		return nil
	}
	if err := d.digestControllers(ctx, name, frozen, found, planned); err != nil {
		return err
	}
	switch {
	case planned.IsFirstFormat():
	case found.Controllers != planned.Controllers && frozen.Flux.Manifests != "":
		return fmt.Errorf("%s has changed since run %d was planned, so nothing was written; roll out again for a new run", frozen.Flux.Manifests, d.run)
	case found.Controllers != planned.Controllers || found.Resources != planned.Resources:
		return fmt.Errorf("this fluxfleet renders other resources than the one that planned run %d, so nothing was written; roll out again for a new run", d.run)
	}
	return nil
}

// admit brings the wave's safeguards into force if the release that was found needs them. It returns
// errAwaitsApproval if the step must wait for a person.
func (d *deployment) admit(ctx context.Context) error {
	var reopened *rulebook.Event
	err := d.decide(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		if !s.Run.Unfinished() {
			return nil, errAborted
		}
		reopened = s.Run.Admit(d.planned.Cluster, d.known, d.planned.Release, d.found.Release, d.safeguards())
		return reopened, nil
	})
	if err != nil || reopened == nil {
		return err
	}
	if !reopened.Safeguards.Approval {
		d.say(reopened.Message)
		return nil
	}
	d.announce(Event{Wave: d.wave.Name, Cluster: d.planned.Cluster, State: Pending, Message: reopened.Message + "; it waits for approval"})
	return errAwaitsApproval
}

// safeguards returns what a change must pass in the step's wave. A plan in the first format does not hold
// that for a wave in which it expects none.
func (d *deployment) safeguards() rulebook.Safeguards {
	if d.wave.OnChange != nil {
		return *d.wave.OnChange
	}
	for _, members := range d.fleet.Members() {
		if members.Name == d.wave.Name && d.wave.Settled {
			return safeguardsOf(members, d.plan.Rollback)
		}
	}
	return d.wave.Safeguards
}

// foundIfOther returns the release that was found, or nil if the plan has just that.
func (d *deployment) foundIfOther() *rulebook.Release {
	if reflect.DeepEqual(d.found.Release, d.planned.Release) {
		return nil
	}
	return new(d.found.Release)
}

// recordChange comes before each write. The named fingerprints hold no longer.
func (d *deployment) recordChange(ctx context.Context, identity, kind string, forget ...string) error {
	if slices.Contains(forget, string(fleetstack.Sync)) && d.hasNewValues() {
		forget = append(forget, valuesFingerprint)
	}
	name, change := d.planned.Cluster, &rulebook.Change{Identity: identity, Kind: kind, Forget: forget}
	if d.isMigrated {
		change.Verified, change.Promoted = d.known.Verified, d.known.Promoted
	}
	return d.decide(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		if other := s.Names[identity]; other != "" && other != name {
			return nil, d.errSameCluster(other)
		}
		return &rulebook.Event{Kind: rulebook.ClusterChanging, Run: d.run, Wave: d.wave.Name, Cluster: name, Change: change, Found: d.foundIfOther()}, nil
	})
}
