package stacks

import (
	"context"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/aks"
	"github.com/fluxfleet/fluxfleet/components/eks"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// These identify what a frozen description writes to its cluster. They read no reference, so they hold no
// secret, and are the same on every machine.

// written returns the description without what only says how to select, reach or wait for the cluster.
func (c Cluster) written() Cluster {
	c = c.ReachedAs(Cluster{Kubernetes: &Kubernetes{}, EKS: &eks.FluxArgs{}})
	c.Labels, c.TaskQueue, c.Flux.Timeout = nil, "", 0
	c.Flux.Version, c.Flux.Install = strings.TrimPrefix(c.Flux.Version, "v"), new(c.Flux.Managed())
	if c.AKS != nil {
		c.Flux.Version, c.Flux.Manifests = "", ""
	}
	return c
}

// digested returns what a digest takes of a description: written, less the keys that only permit something.
func (c Cluster) digested() Cluster {
	c = c.written()
	if c.AKS == nil {
		return c
	}
	args := *c.AKS
	args.Extension.Adopt, args.ImagesInGit, args.Configurations = false, false, nil
	for name, settings := range c.AKS.Configurations {
		if settings.Scope != "" {
			args.Configurations = both(args.Configurations, map[string]aks.ConfigurationSettings{name: {Scope: settings.Scope}})
		}
	}
	c.AKS = &args
	return c
}

// ControllersDigest returns a digest of all that the flux stack depends on, with Flux's manifests, or nothing
// if the cluster has no such stack. Paths start from dir. It fetches the release if that is not in the cache.
func (c Cluster) ControllersDigest(ctx context.Context, dir string) (string, error) {
	if len((&Resolved{literal: c}).Parts()) == 1 {
		return "", nil
	}
	manifests, err := c.relativeTo(dir).manifests(ctx)
	if err != nil {
		return "", err
	}
	c = c.digested().controllersAndRights()
	c.Flux.Manifests = ""
	return sum(nil, yamlfile.Encode(c), sha256.Sum256(manifests))
}

// SettingsDigests returns a digest of each sync's settings and plain values, and one of all that the
// sync stack's resources are rendered from.
func (c Cluster) SettingsDigests() (bySync map[string]string, all string, err error) {
	bySync = map[string]string{}
	for name, sync := range c.syncs() {
		bySync[name], err = sum(nil, yamlfile.Encode(sync))
		if err != nil {
			return nil, "", err
		}
	}
	all, err = sum(nil, yamlfile.Encode(c.digested()))
	return bySync, all, err
}

// RenderedDigest returns a digest of the resources that this build of fluxfleet registers for one stack.
// A cloud's settings are part of it, since some reach the resources only after a look-up.
func (c Cluster) RenderedDigest(ctx context.Context, name, dir string, part fleetstack.Part) (string, error) {
	c = c.written()
	resources, err := (&Resolved{Name: name, literal: c.relativeTo(dir)}).Render(ctx, part)
	if err != nil {
		return "", err
	}
	for i := range resources {
		resources[i].Cluster = ""
	}
	c = c.digested()
	return sum(nil, resources, yamlfile.Encode(Cluster{EKS: c.EKS, AKS: c.AKS}))
}

// Fingerprints returns a keyed hash of what was read for each reference that another description has, by
// the reference's path. That of Frozen gives the secrets and credentials. A kubeconfig is not written to the
// cluster, and is left out. A reference that was left unread has an empty fingerprint.
func (r *Resolved) Fingerprints(key []byte, of Cluster) map[string]string {
	fingerprints := map[string]string{}
	of.rewrite(func(s slot, in pulumi.Input) pulumi.Input {
		if _, isReference := in.(Reference); !isReference || s.path {
			return in
		}
		fingerprints[s.at.String()] = ""
		if value, isRead := r.read[s.key()]; isRead {
			fingerprints[s.at.String()], _ = sum(key, s.at, value) // what was read is JSON's types
		}
		return in
	})
	return fingerprints
}

// RightsDigest returns a digest of the controllers and rights that a result of Keeping stands for.
func (r *Resolved) RightsDigest(key []byte) (string, error) {
	return sum(key, yamlfile.Encode(r.literal.digested().controllersAndRights()))
}

// WithSecretsOf returns the description with a newer one's reference for each secret and credential that
// both have. A source whose address has changed keeps its own credentials.
func (c Cluster) WithSecretsOf(newer Cluster) Cluster {
	inputs := map[string]pulumi.Input{}
	newer.rewrite(func(s slot, in pulumi.Input) pulumi.Input {
		inputs[s.key()] = in
		return in
	})
	var moved []string
	c.rewrite(func(s slot, in pulumi.Input) pulumi.Input {
		field := s.at[len(s.at)-1]
		if s.text && (field == "url" || field == "repository") && inputs[s.key()] != in {
			moved = append(moved, strings.TrimSuffix(s.key(), field))
		}
		return in
	})
	return c.rewrite(func(s slot, in pulumi.Input) pulumi.Input {
		_, wasSecret := in.(Reference)
		current, isSecret := inputs[s.key()].(Reference)
		hasMoved := slices.ContainsFunc(moved, func(source string) bool { return strings.HasPrefix(s.key(), source) })
		if wasSecret && isSecret && !hasMoved {
			return current
		}
		return in
	})
}
