package stacks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// Reference is an input of a Cluster whose value is read from somewhere else. Set exactly one of Env, File,
// Stack and Name.
type Reference struct {
	// Env is an environment variable.
	Env string `yaml:"env" choice:"from"`
	// File is a file's path. The line ending of a one-line file is removed.
	File string `yaml:"file" choice:"from"`
	// Key picks one entry of a File that holds a JSON object, such as `terraform output -json` prints.
	Key string `yaml:"key"`
	// Stack is a Pulumi stack, as organization/project/stack. It needs Output.
	Stack string `yaml:"stack" choice:"from"`
	// Output is the name of one of Stack's outputs.
	Output string `yaml:"output"`
	// Name is a secret that a Go caller supplies, through the Secret function of rollout.Options.
	Name string `yaml:"name" choice:"from"`
}

const referenceForms = "{env: NAME}, {file: PATH} or {stack: NAME, output: KEY}"

func (r Reference) validate() error {
	switch {
	case len(yamlfile.Chosen(r, "from")) != 1:
		return problem.Errorf("a map here is a reference, and names one place; use %s, or put JSON in quotes", referenceForms)
	case (r.Stack == "") != (r.Output == ""):
		return problem.Errorf("stack and output go together; use {stack: NAME, output: KEY}")
	case r.Key != "" && r.File == "":
		return problem.Errorf("key picks an entry of a file; use {file: PATH, key: KEY}")
	}
	return nil
}

// String says where the text comes from.
func (r Reference) String() string {
	switch {
	case r.Env != "":
		return "variable " + r.Env
	case r.Stack != "":
		return fmt.Sprintf("output %s of stack %s", r.Output, r.Stack)
	case r.Key != "":
		return fmt.Sprintf("key %s of file %s", r.Key, r.File)
	case r.File != "":
		return "file " + r.File
	default:
		return "secret " + r.Name
	}
}

// MarshalJSON writes the reference itself, never what it refers to.
func (r Reference) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{yamlfile.ReferenceKey: yamlfile.Encode(r)})
}

// MarshalYAML writes the reference in the form that a fleet file takes everywhere except in Helm values.
func (r Reference) MarshalYAML() (any, error) { return yamlfile.Encode(r), nil }

// ElementType makes a Reference a pulumi.StringInput.
func (Reference) ElementType() reflect.Type { return reflect.TypeFor[string]() }

// ToStringOutput returns an output that fails: only a rollout or Main can read a reference.
func (r Reference) ToStringOutput() pulumi.StringOutput {
	return r.ToStringOutputWithContext(context.Background())
}

// ToStringOutputWithContext is ToStringOutput with a context.
func (r Reference) ToStringOutputWithContext(ctx context.Context) pulumi.StringOutput {
	return pulumi.String("").ToStringOutputWithContext(ctx).ApplyT(func(string) (string, error) {
		return "", errors.New(r.String() + " was given to a component, which cannot read it; use a Pulumi input there")
	}).(pulumi.StringOutput)
}

// ToStringPtrOutput is ToStringOutput for an optional string.
func (r Reference) ToStringPtrOutput() pulumi.StringPtrOutput {
	return r.ToStringOutput().ToStringPtrOutput()
}

// ToStringPtrOutputWithContext is ToStringPtrOutput with a context.
func (r Reference) ToStringPtrOutputWithContext(ctx context.Context) pulumi.StringPtrOutput {
	return r.ToStringOutputWithContext(ctx).ToStringPtrOutput()
}
