package rollout

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// The record's first format holds no digests. It has a cluster's description and, for each stack, a
// fingerprint of all its inputs with the build's ID before it. These work the digests out from that, in
// memory. The cluster's next step records them.

// firstFormatFluxVersion is the Flux that a description in that format has if it names none.
const firstFormatFluxVersion = "2.9.5"

// migrate returns what is known of a cluster, with digests in each of its releases.
func (d *Driver) migrate(ctx context.Context, known rulebook.Cluster, sources stacks.Sources, key []byte) (rulebook.Cluster, error) {
	stored, migrated := known, known
	var err error
	if migrated.Target, err = d.migrateTarget(ctx, stored.Target, stored, sources, key); err != nil {
		return known, err
	}
	migrated.Verified = migrated.Target
	if !stored.Verified.Equal(stored.Target) || !stored.Target.IsFirstFormat() {
		if migrated.Verified, err = d.migrateTarget(ctx, stored.Verified, stored, sources, key); err != nil {
			return known, err
		}
	}
	migrated.Promoted = migrated.Target
	if stored.Unproven { // it may have been written to with other secrets since
		stored.Fingerprints = map[string]string{string(fleetstack.Flux): stored.Fingerprints[string(fleetstack.Flux)]}
	}
	if stored.Unproven || !stored.Promoted.Equal(stored.Target) || !stored.Target.IsFirstFormat() {
		if migrated.Promoted, err = d.migrateTarget(ctx, stored.Promoted, stored, sources, key); err != nil {
			return known, err
		}
	}
	if known.Target == nil || !known.Target.IsFirstFormat() {
		return migrated, nil
	}

	migrated.Fingerprints = maps.Clone(known.Fingerprints)
	for part, digest := range map[fleetstack.Part]string{fleetstack.Flux: migrated.Target.FluxStackDigest(), fleetstack.Sync: migrated.Target.SyncStackDigest()} {
		// A write that stopped at the flux stack has left the fingerprint of the sync stack before it.
		isVerified := known.Fingerprints[string(part)] != "" && (part == fleetstack.Flux || known.Target.Equal(known.Verified))
		if isVerified {
			migrated.Fingerprints[string(part)] = digest
		}
	}
	return migrated, nil
}

// migrateAll migrates an unfinished run's targets, and what is known of their clusters.
func (d *Driver) migrateAll(ctx context.Context, run *frozen) error {
	key, err := d.fingerprintKey(ctx)
	if err != nil {
		return err
	}
	run.plan.Waves = slices.Clone(run.plan.Waves) // they are the record's own
	for w := range run.plan.Waves {
		wave := &run.plan.Waves[w]
		wave.Targets = slices.Clone(wave.Targets)
		for n, planned := range wave.Targets {
			stored, sources := run.known[planned.Cluster], fromAfar(run.sources, d.fleet.Clusters[planned.Cluster])
			if run.known[planned.Cluster], err = d.migrate(ctx, stored, sources, key); err != nil {
				return err
			}
			target, err := d.migrateTarget(ctx, &planned, stored, sources, key)
			if err != nil {
				return err
			}
			if planned.IsFirstFormat() {
				if len(target.Secrets) > 0 {
					target.Unpredicted = append(target.Unpredicted, rulebook.SecretPart)
				}
				if d.options.Extra != nil {
					target.Unpredicted = append(target.Unpredicted, rulebook.ExtraPart)
				}
			}
			wave.Targets[n] = *target
		}
	}
	return nil
}

// migrateTarget takes today's secrets and manifests for the target's only where a fingerprint proves them so.
func (d *Driver) migrateTarget(ctx context.Context, stored *rulebook.Target, known rulebook.Cluster, sources stacks.Sources, key []byte) (*rulebook.Target, error) {
	if stored == nil || !stored.IsFirstFormat() {
		return stored, nil
	}
	frozen, err := d.description(ctx, stored)
	if err != nil {
		return nil, err
	}
	// What cannot be read now matches no fingerprint, and is reported where it is needed.
	r, err := pin.Apply(d.withExtra(frozen, stored.Cluster), stored.Revisions).Resolve(ctx, stored.Cluster, sources)
	if r == nil {
		return nil, err
	}
	matches := func(part fleetstack.Part) bool {
		fingerprint, err := r.Fingerprint(ctx, part, key)
		return err == nil && strings.HasSuffix(known.Fingerprints[string(part)], "/"+fingerprint)
	}
	values, err := r.ValuesFingerprint(key)
	if err != nil {
		return nil, err
	}
	fluxMatches, syncMatches, valuesMatch := matches(fleetstack.Flux), matches(fleetstack.Sync), values == known.Fingerprints[valuesFingerprint]

	target := *stored
	target.HandedOver = frozen.Flux.Force
	if installsVersion(frozen) {
		target.FluxVersion = cmp.Or(frozen.Flux.Version, firstFormatFluxVersion)
	}
	target.Secrets, target.Extra = r.Fingerprints(key, frozen), d.extraFingerprints(r, key)
	for path := range target.Secrets {
		if !syncMatches && (!fluxMatches || !rulebook.IsOfInstall(path)) && (!valuesMatch || !isValue(path)) {
			target.Secrets[path] = rulebook.UnknownFingerprint
		}
	}
	for output := range target.Extra {
		if !valuesMatch {
			target.Extra[output] = rulebook.UnknownFingerprint
		}
	}
	if fluxMatches || frozen.Flux.Manifests == "" || !frozen.Flux.Managed() {
		err = d.digestControllers(ctx, stored.Cluster, frozen, &target.Release, rulebook.Release{})
	} else {
		target.Controllers = rulebook.UnknownFingerprint
	}
	if err != nil {
		return nil, err
	}
	err = d.digestSyncs(ctx, stored.Cluster, frozen, &target.Release, rulebook.Release{})
	return &target, err
}

// isValue reports whether a path in a description leads to a value, and not to a credential.
func isValue(path string) bool {
	keys := strings.Split(path, ".")
	if keys[0] == "syncs" {
		keys = keys[2:]
	}
	return keys[0] == "values" || keys[0] == "secrets" || keys[0] == "helmValues"
}
