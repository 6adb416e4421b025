package stacks

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// Sources say where references are read from, beside the process's environment.
type Sources struct {
	// Dir is the folder that relative paths start from. The default is the working directory.
	Dir string
	// Env holds variables that lie over the process's.
	Env map[string]string
	// Elsewhere says that another machine deploys the cluster, so a secret or credential that cannot be
	// read here is no mistake.
	Elsewhere bool
	// Output reads a stack's output as JSON. Without it such references stay unread, and so do a
	// kubeconfig and named secrets, which is enough to check a description and to render it.
	Output func(ctx context.Context, stack, name string) (value []byte, secret bool, err error)
	// Secret returns the secret that a Reference names.
	Secret func(ctx context.Context, name string) (string, error)
}

var errUnread = errors.New("left unread")

// reading is what a reference refers to.
type reading struct {
	node   *yaml.Node
	secret bool
}

func (s Sources) read(ctx context.Context, ref Reference) (reading, error) {
	switch {
	case ref.validate() != nil, // which is reported with the description's own mistakes
		s.Output == nil && (ref.Stack != "" || ref.Name != ""):
		return reading{}, errUnread
	case ref.Env != "":
		text, set := environ.Vars(s.Env).Lookup(ref.Env)
		if !set {
			return reading{}, problem.Errorf("the variable %s is not set; export it", ref.Env)
		}
		return reading{node: yamlfile.NewText(text)}, nil
	case ref.File != "":
		return readFile(ref)
	case ref.Name != "" && s.Secret == nil:
		return reading{}, problem.Errorf("only a Go program can supply a secret by name; use %s", referenceForms)
	case ref.Name != "":
		text, err := s.Secret(ctx, ref.Name)
		if err != nil {
			return reading{}, problem.Errorf("cannot read the %s: %v", ref, err)
		}
		return reading{yamlfile.NewText(text), true}, nil
	}
	data, secret, err := s.Output(ctx, ref.Stack, ref.Output)
	if err != nil {
		return reading{}, err
	}
	node, err := yamlfile.FromJSON(data)
	return reading{node, secret}, err
}

func readFile(ref Reference) (reading, error) {
	text, err := textfile.Read(ref.File, yamlfile.MaxBytes)
	if err != nil {
		return reading{}, problem.Errorf("%v", err)
	}
	if ref.Key == "" {
		if line := strings.TrimRight(text, " \t\r\n"); !strings.Contains(line, "\n") {
			text = line
		}
		return reading{node: yamlfile.NewText(text)}, nil
	}

	// The parser's own message is left out: it quotes the file, which may hold secrets.
	entries, err := yamlfile.FromJSON([]byte(text))
	if syntax, located := errors.AsType[*json.SyntaxError](err); located {
		return reading{}, problem.Errorf("%s is not valid JSON, near line %d; correct it, or remove key", ref.File, 1+strings.Count(text[:min(int(syntax.Offset), len(text))], "\n"))
	} else if err != nil || entries.Kind != yaml.MappingNode {
		return reading{}, problem.Errorf("%s is not a JSON object; write it with `terraform output -json`, or remove key", ref.File)
	}
	entry := yamlfile.Get(entries, ref.Key)
	if entry == nil {
		return reading{}, problem.Errorf("%s has no key %q; %s", ref.File, ref.Key, problem.Suggest(ref.Key, yamlfile.Keys(entries)))
	}
	if !isTerraformOutput(entry) {
		return reading{node: entry}, nil
	}
	value, sensitive := yamlfile.Get(entry, "value"), yamlfile.Get(entry, "sensitive")
	if value == nil {
		return reading{}, problem.Errorf("the Terraform output %q in %s has no value, as before it is applied or after it was redacted; "+
			"run `terraform apply`, and write the file again with `terraform output -json`", ref.Key, ref.File)
	}
	return reading{value, sensitive != nil && sensitive.Value == "true"}, nil
}

// isTerraformOutput tells Terraform's wrapper around a value from an object that is the value itself.
// A wrapper that lacks its value is known by what is left, since a key named type is common in plain data.
func isTerraformOutput(entry *yaml.Node) bool {
	kind, sensitive := yamlfile.Get(entry, "type"), yamlfile.Get(entry, "sensitive")
	hasOneKey := len(yamlfile.Keys(entry)) == 1
	switch {
	case yamlfile.Get(entry, "value") != nil:
		return kind != nil || sensitive != nil
	case sensitive != nil && sensitive.ShortTag() == "!!bool":
		return hasOneKey || isTerraformType(kind)
	default:
		return hasOneKey && isTerraformType(kind)
	}
}

// isTerraformType reports whether a node is a type in Terraform's JSON, such as "string" or ["list", "string"].
func isTerraformType(n *yaml.Node) bool {
	switch {
	case n == nil:
		return false
	case n.Kind == yaml.SequenceNode && len(n.Content) > 1:
		return slices.Contains([]string{"list", "set", "map", "object", "tuple"}, n.Content[0].Value)
	default:
		return slices.Contains([]string{"string", "number", "bool", "dynamic"}, n.Value)
	}
}
