package rollout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/buildinfo"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// installsVersion reports whether fluxfleet installs a numbered release of Flux on a cluster.
func installsVersion(c stacks.Cluster) bool {
	return c.Flux.Managed() && c.AKS == nil && c.Flux.Manifests == ""
}

// withInstall returns a description with the Flux version and the hand-over that its release keeps.
func withInstall(c stacks.Cluster, release rulebook.Release) stacks.Cluster {
	if installsVersion(c) {
		c.Flux.Version = cmp.Or(c.Flux.Version, release.FluxVersion, firstFormatFluxVersion)
	}
	c.Flux.Force = c.Flux.Force || release.HandedOver && c.AKS == nil
	return c
}

// asReleased returns a frozen description as its release writes it.
func asReleased(c stacks.Cluster, release rulebook.Release) stacks.Cluster {
	return pin.Apply(withInstall(c, release), release.Revisions)
}

// digestControllers fills in a release's digest of the controllers and rights. It renders them only if this
// build has not rendered the same description before, here or for the earlier release.
func (d *Driver) digestControllers(ctx context.Context, name string, frozen stacks.Cluster, release *rulebook.Release, earlier rulebook.Release) error {
	c := withInstall(frozen, *release)
	described, err := c.ControllersDigest(ctx, d.fleet.Dir)
	if err != nil || described == "" {
		release.Controllers, release.ControllersKey = "", ""
		return err
	}
	if c.Kubernetes != nil { // only a cloud's resources are named after the cluster
		name = "any"
	}
	release.ControllersKey = renderKey(name, described)
	if release.ControllersKey == earlier.ControllersKey {
		release.Controllers = earlier.Controllers
		return nil
	}
	rendered, isCached := d.renderedControllers.Get(release.ControllersKey)
	if !isCached {
		if rendered, err = c.RenderedDigest(ctx, name, d.fleet.Dir, fleetstack.Flux); err != nil {
			return err
		}
		d.renderedControllers.Add(release.ControllersKey, rendered)
	}
	release.Controllers = shortDigest(described, rendered.(string))
	return nil
}

// digestSyncs does the same for the syncs' settings and resources.
func (d *Driver) digestSyncs(ctx context.Context, name string, frozen stacks.Cluster, release *rulebook.Release, earlier rulebook.Release) (err error) {
	c := withInstall(frozen, *release)
	var described string
	if release.Settings, described, err = c.SettingsDigests(); err != nil {
		return err
	}
	release.ResourcesKey = renderKey(name, described)
	if release.ResourcesKey == earlier.ResourcesKey {
		release.Resources = earlier.Resources
		return nil
	}
	release.Resources, err = pin.Apply(c, pin.Placeholders(c)).RenderedDigest(ctx, name, d.fleet.Dir, fleetstack.Sync)
	return err
}

func renderKey(cluster, described string) string {
	return shortDigest(buildinfo.ID(), cluster, described)
}

func shortDigest(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// extraFingerprints returns a fingerprint of each output of Extra that a resolved description has read.
func (d *Driver) extraFingerprints(r *stacks.Resolved, key []byte) map[string]string {
	if d.options.Extra == nil {
		return nil
	}
	byPath, byOutput := r.Fingerprints(key, d.withExtra(stacks.Cluster{}, r.Name)), map[string]string{}
	for _, output := range d.options.Extra.Outputs {
		byOutput[output] = byPath["values."+output]
	}
	return byOutput
}

// withExtraResources returns the fingerprints of Extra's outputs, with a mark that stands for its resources.
func withExtraResources(outputs map[string]string, mark string) map[string]string {
	if mark == "" {
		return outputs
	}
	all := map[string]string{rulebook.ExtraResources: mark}
	for output, fingerprint := range outputs {
		if output != rulebook.ExtraResources {
			all[output] = fingerprint
		}
	}
	return all
}

// orNil makes an empty map what it will be once it has been stored and read again.
func orNil(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return maps.Clone(m)
}
