package stacks

import (
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// WithAccessOf returns the description with the kubeconfig and credentials of another, if that is of the same
// kind. A run stores no credentials, and so takes them from the current fleet file.
func (c Cluster) WithAccessOf(current Cluster) Cluster {
	if !slices.Contains(yamlfile.Chosen(current, "kind"), c.Traits().Key) {
		return c
	}
	return c.kind().withAccessOf(c, current)
}

// WithSyncsOf returns the description with the syncs and values of an earlier one, as a rollback writes it.
// Both must be frozen. Secrets and credentials are read from where c refers to them, because the earlier
// references may no longer exist.
func (c Cluster) WithSyncsOf(earlier Cluster) Cluster {
	earlier = earlier.withSecretsOf(c)
	c.Syncs = earlier.Syncs
	c.Values = earlier.Values
	c.Secrets = earlier.Secrets
	c.HelmValues = earlier.HelmValues
	return c.kind().withSyncSettingsOf(c, earlier)
}

// withSecretsOf returns the description with a newer one's reference for each secret and credential that both
// have. A source whose address has changed keeps its own credentials, so that none is sent to another host.
func (c Cluster) withSecretsOf(newer Cluster) Cluster {
	newerInputs := map[string]pulumi.Input{}
	newer.visit(func(s slot, in pulumi.Input) { newerInputs[s.key()] = in })

	var movedSources []string
	c.visit(func(s slot, in pulumi.Input) {
		field := s.at[len(s.at)-1]
		isAddress := s.text && (field == "url" || field == "repository")
		if isAddress && newerInputs[s.key()] != in {
			movedSources = append(movedSources, strings.TrimSuffix(s.key(), field))
		}
	})

	return c.rewrite(func(s slot, in pulumi.Input) pulumi.Input {
		_, wasSecret := in.(Reference)
		current, isSecret := newerInputs[s.key()].(Reference)
		hasMoved := slices.ContainsFunc(movedSources, func(source string) bool { return strings.HasPrefix(s.key(), source) })
		if wasSecret && isSecret && !hasMoved {
			return current
		}
		return in
	})
}
