package stacks

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// Fingerprint returns a keyed hash of all that a part's program depends on, secrets and Flux's
// manifests included. It fetches the release if that is not in the cache. The record's first format
// identifies a stack by it, so its result must not change.
func (r *Resolved) Fingerprint(ctx context.Context, part fleetstack.Part, key []byte) (string, error) {
	c := r.literal
	c.Labels, c.TaskQueue = nil, ""
	if part == fleetstack.Sync {
		return sum(key, r.Name, yamlfile.Encode(c), r.tainted)
	}
	manifests, err := c.manifests(ctx)
	if err != nil {
		return "", err
	}
	return sum(key, yamlfile.Encode(c.controllersAndRights()), sha256.Sum256(manifests))
}

func (c Cluster) manifests(ctx context.Context) ([]byte, error) {
	switch {
	case c.AKS != nil || !c.Flux.Managed():
		return nil, nil
	case c.Flux.Manifests != "":
		manifests, err := release.Manifests(ctx, c.Flux.Manifests)
		return manifests, inFlux(err, "manifests")
	default:
		bundle, err := release.Bundle(ctx, strings.TrimPrefix(cmp.Or(c.Flux.Version, flux.DefaultVersion), "v"))
		return bundle, inFlux(err, "version")
	}
}

// ValuesFingerprint returns a keyed hash of the values alone.
func (r *Resolved) ValuesFingerprint(key []byte) (string, error) {
	values := map[string][]pulumi.Map{}
	for name, sync := range r.literal.syncs() {
		values[name] = []pulumi.Map{sync.Values, sync.Secrets, sync.HelmValues}
	}
	return sum(key, values)
}

func sum(key []byte, inputs ...any) (string, error) {
	hash := hmac.New(sha256.New, key)
	err := json.NewEncoder(hash).Encode(inputs)
	return hex.EncodeToString(hash.Sum(nil)[:16]), err
}
