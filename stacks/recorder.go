package stacks

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// registration is a resource as a program registered it, with its secrets.
type registration struct {
	token, name string
	inputs      resource.PropertyMap
}

// recording keeps the result of a run of a program. It is safe for concurrent use.
type recording struct {
	resources atomic.Pointer[[]registration]
}

func (r *recording) get() (resources []registration, isDone bool) {
	if kept := r.resources.Load(); kept != nil {
		return *kept, true
	}
	return nil, false
}

func (r *recording) set(resources []registration) { r.resources.Store(&resources) }

// record runs the program of one part as a preview, without Pulumi's engine.
func (c Cluster) record(ctx context.Context, name string, part fleetstack.Part) ([]registration, error) {
	recorder := new(recorder)
	program, err := pulumi.NewContext(fleetstack.Rendering(ctx), pulumi.RunInfo{Project: "render", Stack: name, DryRun: true, Mocks: recorder})
	if err != nil {
		return nil, err
	}
	var programErr error // returned separately, because RunWithContext rewords it
	run := func(ctx *pulumi.Context) error {
		programErr = c.register(ctx, name, &fleetstack.Fleet{Part: part, ValuesToken: unknown, StateID: unknown})
		return nil
	}
	// Pulumi encodes the whole call stack for each resource, and a new goroutine has a short one.
	var group errgroup.Group
	group.Go(func() error { return pulumi.RunWithContext(program, run) })
	runErr := group.Wait()
	closeErr := program.Close()
	if err := cmp.Or(programErr, runErr, closeErr); err != nil {
		return nil, err
	}
	return recorder.resources, nil
}

// recorder stands in for the Pulumi engine. It answers with no outputs, which makes them unknown.
type recorder struct {
	mu        sync.Mutex
	resources []registration
}

// Call answers every look-up with a cluster that has all it needs, and placeholders for the rest.
func (r *recorder) Call(pulumi.MockCallArgs) (resource.PropertyMap, error) {
	return resource.NewPropertyMapFromMap(map[string]any{
		"endpoint": unknown, "vpcConfig": map[string]any{"vpcId": unknown}, "certificateAuthorities": []any{map[string]any{"data": unknown}},
		"identities": []any{map[string]any{"oidcs": []any{map[string]any{"issuer": unknown}}}},
		"location":   unknown, "clientId": unknown, "tenantId": unknown, "principalId": unknown,
		"oidcIssuerProfile": map[string]any{"issuerURL": unknown},
		"securityProfile":   map[string]any{"workloadIdentity": map[string]any{"enabled": true}},
	}), nil
}

func (r *recorder) NewResource(args pulumi.MockResourceArgs) (string, resource.PropertyMap, error) {
	if !args.Custom || strings.HasPrefix(args.TypeToken, "pulumi:") {
		return "", nil, nil
	}
	inputs, err := plugin.UnmarshalProperties(args.RegisterRPC.GetObject(), plugin.MarshalOptions{KeepSecrets: true, KeepUnknowns: true})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.resources = append(r.resources, registration{token: args.TypeToken, name: args.Name, inputs: inputs})
	return "", nil, err
}
