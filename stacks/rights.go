package stacks

import (
	"context"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// fluxStackInputs returns the part of a description that the flux stack depends on. From the syncs it keeps
// only which image controllers they need and, in a cloud, the sources that they read with the cluster's identity.
func (c Cluster) fluxStackInputs() Cluster {
	syncs := c.Syncs
	c = c.kind().withSyncSettingsOf(c, nil)
	c.Syncs = gitops.Syncs{}
	c.Values, c.Secrets, c.HelmValues = nil, nil, nil

	inCloud := c.Traits().HasCloudResources
	for _, sync := range syncs {
		needs := imageNeedsOf(sync, inCloud)
		if source, usesIdentity := sourceOf(sync); usesIdentity && inCloud {
			needs = append(needs, source)
		}
		for _, need := range needs {
			key, _ := keyedHash(nil, yamlfile.Encode(need)) // literals always encode
			c.Syncs[key] = need
		}
	}
	return c
}

// imageNeedsOf returns a minimal sync for each image of a sync, and one for its image updates. Where no cloud
// permission is needed, the result has no address and only enables its controller.
func imageNeedsOf(sync gitops.Sync, inCloud bool) []gitops.Sync {
	var needs []gitops.Sync
	for _, image := range sync.Images {
		need := gitops.Sync{Images: gitops.Images{"image": {Provider: "generic"}}}
		if _, usesIdentity := sourceOf(image.Source()); usesIdentity && inCloud {
			need = gitops.Sync{Namespace: sync.Namespace, Images: gitops.Images{"image": {Repository: image.Repository, Provider: image.Provider}}}
		}
		needs = append(needs, need)
	}
	if sync.ImageUpdates != nil {
		need := gitops.Sync{ImageUpdates: &gitops.ImageUpdates{}}
		if push, usesIdentity := sourceOf(sync.PushSource()); usesIdentity && inCloud {
			need.Namespace = sync.Namespace
			need.ImageUpdates.Git = push.Git
		}
		needs = append(needs, need)
	}
	return needs
}

// sourceOf returns a sync reduced to the address of its source, and whether Flux reads that source with the
// cluster's cloud identity.
func sourceOf(sync gitops.Sync) (source gitops.Sync, usesIdentity bool) {
	source.Namespace = sync.Namespace // it may belong to a tenant with an identity of its own
	var provider string
	switch {
	case sync.Git != nil:
		provider = sync.Git.Provider
		source.Git = &gitops.Git{URL: sync.Git.URL, Provider: provider}
	case sync.OCI != nil:
		provider = sync.OCI.Provider
		source.OCI = &gitops.OCI{URL: sync.OCI.URL, Provider: provider}
	case sync.Bucket != nil:
		provider = sync.Bucket.Provider
		source.Bucket = &gitops.Bucket{URL: sync.Bucket.URL, Name: sync.Bucket.Name, Prefix: sync.Bucket.Prefix, Provider: provider}
	case sync.AzureBlob != nil:
		source.AzureBlob = &gitops.AzureBlob{URL: sync.AzureBlob.URL, Container: sync.AzureBlob.Container}
	}
	return source, !sync.HasCredentials() || provider == "azure" || provider == "aws"
}

// WithRightsOf returns a description for the flux stack only, which has the controllers and cloud permissions
// of some earlier descriptions in addition to its own. A rollout grants both sets first, and revokes the
// earlier one only after the syncs are healthy.
func (r *Resolved) WithRightsOf(earlier ...*Resolved) *Resolved {
	combined := r.literal.fluxStackInputs()
	for _, e := range earlier {
		inputs := e.literal.fluxStackInputs()
		maps.Copy(combined.Syncs, inputs.Syncs)
		combined = combined.kind().withRightsOf(combined, inputs)
	}
	return r.withLiteral(combined)
}

// HasRightsFor reports whether the controllers and cloud permissions of a description are enough for the syncs of
// another. Both must be frozen. It reads no reference.
func (c Cluster) HasRightsFor(ctx context.Context, name, dir string, other Cluster) (bool, error) {
	granted, needed := c.fluxStackInputs(), c.fluxStackInputs()
	maps.Copy(needed.Syncs, other.fluxStackInputs().Syncs)
	if len(needed.Syncs) == len(granted.Syncs) || !c.hasFluxStack() {
		return true, nil
	}
	// Many sources need no permission after all, which only rendering shows.
	grantedDigest, err := granted.RenderedDigest(ctx, name, dir, fleetstack.Flux)
	if err != nil {
		return false, err
	}
	neededDigest, err := needed.RenderedDigest(ctx, name, dir, fleetstack.Flux)
	return neededDigest == grantedDigest, err
}

// mergeEntries returns the entries of both maps. Where both have a key, now wins.
func mergeEntries[V any](now, before map[string]V) map[string]V {
	if len(before) == 0 {
		return now
	}
	all := maps.Clone(before)
	maps.Copy(all, now)
	return all
}

// union appends the items of before that now lacks. It omits unresolved references, which cannot be granted.
func union(now, before pulumi.StringArray) pulumi.StringArray {
	for _, item := range before {
		if _, isResolved := item.(pulumi.String); isResolved && !slices.Contains(now, item) {
			now = append(slices.Clip(now), item)
		}
	}
	return now
}
