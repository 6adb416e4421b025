package stacks

import (
	"context"
	"crypto/sha256"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// Fingerprints are hashes that cover secrets. They are keyed, so that someone who can read the run record cannot
// test guesses against them.

// ReferenceFingerprints returns, by path, a fingerprint of the value that was read for each reference in
// another description. Pass Frozen to get those of the secrets and credentials. A reference that was not
// read has an empty fingerprint. What only serves to reach the cluster is omitted, because it is not written to it.
func (r *Resolved) ReferenceFingerprints(key []byte, of Cluster) map[string]string {
	fingerprints := map[string]string{}
	of.kind().withAccessOf(of, Cluster{}).visitExceptData(func(s slot, in pulumi.Input) {
		if _, isReference := in.(Reference); !isReference || s.path {
			return
		}
		var fingerprint string
		if value, wasRead := r.read[s.key()]; wasRead {
			fingerprint, _ = keyedHash(key, s.at, value) // a value that was read always encodes
		}
		fingerprints[s.at.String()] = fingerprint
	})
	return fingerprints
}

// ValuesFingerprint returns a fingerprint of the syncs' values, secrets and Helm values.
func (r *Resolved) ValuesFingerprint(key []byte) (string, error) {
	values := map[string][]pulumi.Map{}
	for name, sync := range r.literal.syncs() {
		values[name] = []pulumi.Map{sync.Values, sync.Secrets, sync.HelmValues}
	}
	return keyedHash(key, values)
}

// RightsFingerprint returns a fingerprint of the controllers and cloud permissions in a result of WithRightsOf.
func (r *Resolved) RightsFingerprint(key []byte) (string, error) {
	return keyedHash(key, yamlfile.Encode(r.literal.digestedSettings().fluxStackInputs()))
}

// StackFingerprint returns a fingerprint of everything that one stack's program depends on, including Flux's
// manifests. It downloads the Flux release if that is not in the cache. The first format of the run record
// identifies a stack's content by it, so its result must not change.
func (r *Resolved) StackFingerprint(ctx context.Context, part fleetstack.Part, key []byte) (string, error) {
	c := r.literal
	c.Labels = nil
	c.TaskQueue = ""
	if part == fleetstack.Sync {
		return keyedHash(key, r.Name, yamlfile.Encode(c), r.secretPaths)
	}
	manifests, err := c.fluxManifests(ctx)
	if err != nil {
		return "", err
	}
	return keyedHash(key, yamlfile.Encode(c.fluxStackInputs()), sha256.Sum256(manifests))
}
