package stacks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// A list under a fleet's clustersFrom is written by a program, and nobody reviews it. So its entries may say much less
// than the fleet file may. Above all, they cannot give a kubeconfig, which can name a command, or a reference.

// listedAddresses holds, by kind, the keys with which an entry of a list may say which cluster it is.
var listedAddresses = map[string][]string{
	"kubernetes": {"context"},
	"eks":        {"cluster", "context"},
	"aks":        {"cluster"},
}

// AddressKeys names those keys, for messages.
const AddressKeys = "kubernetes.context, eks.cluster or aks.cluster"

// HasAddress reports whether a layer of a cluster's settings says which cluster it is.
func HasAddress(layer *yaml.Node) bool {
	return !yamlfile.IsNull(yamlfile.Get(yamlfile.Get(layer, "kubernetes"), "kubeconfig")) ||
		!yamlfile.IsNull(yamlfile.Get(yamlfile.Get(layer, "kubernetes"), "context")) ||
		!yamlfile.IsNull(yamlfile.Get(yamlfile.Get(layer, "eks"), "cluster")) ||
		!yamlfile.IsNull(yamlfile.Get(yamlfile.Get(layer, "aks"), "cluster"))
}

// CheckListed reports each key that an entry of a list of clusters may not have. No message quotes a value.
func CheckListed(entry *yaml.Node) error {
	var d yamlfile.Decoder
	if entry.Kind != yaml.MappingNode {
		d.Report(entry, nil, "want a map of the cluster's keys, such as {labels: {env: prod}, kubernetes: {context: prod}}")
	}
	for key, section := range yamlfile.Pairs(entry) {
		at := problem.Path{key.Value}
		addresses, isKind := listedAddresses[key.Value]
		if !isKind && key.Value != "labels" && key.Value != "values" {
			d.Report(key, at, "a list may give only labels, values and %s; set other keys in the fleet file", AddressKeys)
			continue
		}
		for name, value := range yamlfile.Pairs(section) {
			switch {
			case isKind && !slices.Contains(addresses, name.Value):
				d.Report(name, at.To(name.Value), "a list may give only %s here; set other keys in the fleet file", addresses[0])
			case name.Value == yamlfile.ReferenceKey:
				d.Report(name, at, listedReference)
			case yamlfile.IsNull(value) || isKind && value.Kind == yaml.ScalarNode && value.Value == "":
				d.Report(name, at.To(name.Value), "this key has no value; give it one, or leave it out")
			}
		}
	}
	if len(d.Problems) > 0 {
		return d.Problems
	}

	var c Cluster
	if err := c.UnmarshalYAML(entry); err != nil {
		return err
	}
	var problems problem.List
	c.visitExceptData(func(s slot, in pulumi.Input) {
		if _, isReference := in.(Reference); isReference {
			problems = append(problems, problem.Problem{Line: yamlfile.Line(entry, s.at), Path: s.at, Message: listedReference})
		}
	})
	return problems.Err()
}

const listedReference = "a map here is a reference, which only the fleet file may have; give the value itself, with JSON as text"

// ReadList returns a list of clusters, as YAML or JSON, from a file or a stack's output. The text is empty if
// the list is in a stack, and s reads no stacks.
func (s Sources) ReadList(ctx context.Context, ref Reference) (string, error) {
	if err := ref.validate(); err != nil {
		return "", err
	}
	described := ref.String()
	if ref.File != "" {
		ref.File = textfile.Abs(s.Dir, ref.File)
	}
	read, err := s.read(ctx, nil, ref)
	switch {
	case errors.Is(err, errNotRead):
		return "", nil
	case err != nil:
		return "", err
	case read.secret:
		return "", problem.Errorf("the %s is a secret, but the run record stores a list of clusters unencrypted; leave the secrets out of it", described)
	case yamlfile.IsNull(read.node):
		return "{}", nil
	case read.node.Kind == yaml.ScalarNode:
		return read.node.Value + "\n", nil
	}
	text, err := yaml.Marshal(read.node)
	if err != nil {
		return "", fmt.Errorf("cannot encode the %s: %w", described, err)
	}
	return string(text), nil
}
