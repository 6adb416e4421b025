// Package fluxtest runs a Pulumi program against mocks, for unit tests. It needs no Pulumi CLI, no cluster and no
// network. It reports what was registered, in which order, and what is secret.
//
//	stack := fluxtest.Run(t, program)
//	source := stack.Object("GitRepository", "platform")
//	if source.Get("spec.ref.branch") != "main" { … }
//
// The mocks are stand-ins: they answer as the providers do, but validate nothing against a schema. The Flux
// release that an install is rendered from is a stand-in too, unless Options.RealRelease is set.
package fluxtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/release"
)

// Options change how a program is run. The zero value is an update with no configuration.
type Options struct {
	// Preview runs the program as `pulumi preview` does for a new stack: outputs are unknown.
	Preview bool
	// Config is the stack's configuration, by full key, such as "project:region".
	Config map[string]string
	// Outputs adds outputs to the program's own resources, by resource name, and gives the
	// results of provider functions, by token. Otherwise a resource's outputs are its inputs.
	Outputs map[string]map[string]any
	// RealRelease downloads the Flux release, as an update does. The stand-in has the controllers'
	// Deployments and ServiceAccounts and little else, which is too little for some patches.
	RealRelease bool
}

// Run runs a program, and fails the test if it returns an error.
func Run(t testing.TB, program pulumi.RunFunc) *Stack {
	t.Helper()
	return Options{}.Run(t, program)
}

// Run runs a program with these options, and fails the test if it returns an error.
func (o Options) Run(t testing.TB, program pulumi.RunFunc) *Stack {
	t.Helper()
	stack, err := o.Try(t, program)
	if err != nil {
		t.Fatalf("the program failed: %v", err)
	}
	return stack
}

// Try runs a program that may fail. The stack holds what was registered until then.
func (o Options) Try(t testing.TB, program pulumi.RunFunc) (*Stack, error) {
	t.Helper()
	background := t.Context()
	if !o.RealRelease {
		bundle, err := standInRelease()
		if err != nil {
			t.Fatalf("making the stand-in release: %v", err)
		}
		background = release.WithStandIn(background, bundle)
	}
	m := &mocks{options: o, stack: &Stack{t: t}}
	ctx, err := pulumi.NewContext(background, pulumi.RunInfo{Project: "project", Stack: "test", Config: o.Config, DryRun: o.Preview, Mocks: m})
	if err != nil {
		t.Fatalf("starting the mocks: %v", err)
	}
	defer ctx.Close()
	err = pulumi.RunWithContext(ctx, program)
	slices.SortFunc(m.stack.Resources, func(a, b *Resource) int { return strings.Compare(a.String(), b.String()) })
	return m.stack, err
}
