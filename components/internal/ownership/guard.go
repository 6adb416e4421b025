package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/program"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// Component is a component resource.
type Component interface {
	pulumi.Resource
	GetProvider(token string) pulumi.ProviderResource
}

// Guard delays a component's registration until it has verified that none of the component's resources is in the
// state under another component. Use it from one goroutine, defer Close, and call Finish once every resource has
// been declared.
//
// The component itself is delayed too. If its new URN were written to the state, Pulumi would ignore the alias
// that the user adds to fix the error.
type Guard struct {
	*scope
	// nested says that the scope belongs to an enclosing component, which closes it.
	nested bool
}

// scope is an outermost component with all that is nested in it.
type scope struct {
	ctx         *pulumi.Context
	update      *update
	token, name string
	options     *pulumi.ResourceOptions
	// checks is false in a fleet, whose names never change, and under mocks, which have no state.
	checks bool

	component Component
	clusterID pulumi.StringInput
	// connection is set if the component creates its provider from a kubeconfig.
	connection *connection
	// writesObjects says that the component has Kubernetes objects, and so records the provider that it was given.
	writesObjects bool

	claims   []Claim
	required []func() error
	finished []finished
	// declared starts the checks. It is nil unless the component is waiting for that.
	declared func(any)
}

// finished is a component with its outputs.
type finished struct {
	component Component
	outputs   pulumi.Map
}

// Claim is a resource that a component is about to register.
type Claim struct {
	// Token and Name are the resource's type and name in Pulumi.
	Token, Name string
	// Resembles reports, without waiting, whether a resource of that type has the same name in its cluster.
	Resembles func(Resource) bool
	// IsSame reports whether a resource that resembles it is the same one. It may wait for inputs.
	IsSame func(Resource) (bool, error)
	// Movable says that MovedFrom can take the resource over from another component.
	Movable bool
}

type scopeKey struct{}

// NewGuard returns the guard for a component that is yet to be registered with these options. Inside
// the Context of another guard, it joins that one.
func NewGuard(ctx *pulumi.Context, token, name string, inFleet bool, opts []pulumi.ResourceOption) (*Guard, error) {
	outer, isNested := ctx.Value(scopeKey{}).(*scope)
	if isNested {
		return &Guard{scope: outer, nested: true}, nil
	}
	options, err := pulumi.NewResourceOptions(opts...)
	if err != nil {
		return nil, err
	}
	s := &scope{ctx: ctx, update: program.Shared[update](ctx), token: token, name: name, options: options, checks: !inFleet && !ctx.RunningWithMocks()}
	if s.checks {
		_, err = Previous(s.ctx)
	}
	return &Guard{scope: s}, err
}

// Context returns the context for the components that are nested in this one.
func (g *Guard) Context() *pulumi.Context { return g.ctx.WithValue(scopeKey{}, g.scope) }

// Register registers the component. It, and so every child, waits for the checks that Finish runs.
func (g *Guard) Register(token, componentName string, component Component, opts []pulumi.ResourceOption) error {
	g.update.declared.Store(resourceKey{token, componentName}, true)
	if !g.nested {
		g.component = component
	}
	if !g.nested && g.checks {
		allDeclared, resolve, _ := g.ctx.NewOutput()
		g.declared = resolve
		passed := allDeclared.ApplyT(func(any) ([]pulumi.Resource, error) { return nil, g.check() })
		opts = append(slices.Clip(opts), pulumi.DependsOnInputs(passed.(pulumi.ResourceArrayOutput)))
	}
	return g.ctx.RegisterComponentResource(token, componentName, component, opts...)
}

// Finish replaces RegisterResourceOutputs, which would block until the component is registered. For
// the outermost component it runs the checks, and returns the first that fails.
func (g *Guard) Finish(component Component, outputs pulumi.Map) error {
	if !g.nested {
		outputs = g.withProviderOutput(outputs)
	}
	g.finished = append(g.finished, finished{component, outputs})
	if g.nested {
		return nil
	}
	g.Close()
	if fleetstack.IsRendering(g.ctx.Context()) {
		return nil
	}
	for _, f := range g.finished {
		err := g.ctx.RegisterResourceOutputs(f.component, f.outputs)
		if err != nil {
			return err
		}
	}
	return nil
}

// Close lets the program end after a constructor has returned early. After Finish it does nothing.
func (g *Guard) Close() {
	if !g.nested && g.declared != nil {
		g.declared(true)
		g.declared = nil
	}
}

// Checks reports whether the guard compares with the previous state at all.
func (g *Guard) Checks() bool { return g.checks }

// Require adds a check of the caller's own. The check may wait for outputs.
func (g *Guard) Require(check func() error) { g.required = append(g.required, check) }

// IsDeclared reports whether the program has declared a resource of this type and name so far.
func (g *Guard) IsDeclared(urn resource.URN) bool {
	_, declared := g.update.declared.Load(resourceKey{string(urn.Type()), urn.Name()})
	return declared
}

// Claim adds a resource to the checks, and returns the option to register it with.
func (g *Guard) Claim(claim Claim) pulumi.ResourceOption {
	if !g.checks {
		return pulumi.Composite()
	}
	g.update.declared.Store(resourceKey{claim.Token, claim.Name}, true)
	var opts []pulumi.ResourceOption
	if len(g.options.Aliases) > 0 {
		// If the provider has changed too, Pulumi replaces the resource. In its usual order, it would
		// delete the object that it has just written.
		opts = append(opts, pulumi.DeleteBeforeReplace(true))
	}
	for _, old := range g.lookalikes(claim) {
		if claim.Movable && g.takesFrom(old.Owner) && !g.isKeptByAnother(old, claim) {
			return pulumi.Composite(append(opts, pulumi.Aliases([]pulumi.Alias{{URN: pulumi.URN(old.URN)}}))...)
		}
	}
	g.claims = append(g.claims, claim)
	return pulumi.Composite(opts...)
}

// lookalikes returns the resources in the previous state that resemble a claim and belong to a fluxfleet component.
func (s *scope) lookalikes(claim Claim) []Resource {
	previous, _ := Previous(s.ctx) // NewGuard has returned the error
	var found []Resource
	for _, old := range previous {
		if old.Owner != "" && old.Token() == claim.Token && claim.Resembles(old) {
			found = append(found, old)
		}
	}
	return found
}

func (s *scope) check() error {
	former, err := s.formerURN()
	if err != nil {
		return err
	}
	for _, claim := range s.claims {
		err := s.checkClaim(claim, former)
		if err != nil {
			return err
		}
	}
	for _, check := range s.required {
		err := check()
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scope) checkClaim(claim Claim, former resource.URN) error {
	lookalikes := s.lookalikes(claim)
	isOwn := func(old Resource) bool { return old.Owner == former && s.currentName(old) == claim.Name }
	if slices.ContainsFunc(lookalikes, isOwn) {
		return nil
	}
	for _, old := range lookalikes {
		if s.isKeptByAnother(old, claim) {
			continue
		}
		same, err := claim.IsSame(old)
		if err != nil {
			return fmt.Errorf("%s: could not determine whether its %s is the one that %q manages: %w", s, describe(old), old.Owner.Name(), err)
		}
		if same {
			return s.errOwnedByAnother(claim, old, former == "")
		}
	}
	return nil
}

// isKeptByAnother reports whether the program still declares a resource, other than by this claim.
func (s *scope) isKeptByAnother(old Resource, claim Claim) bool {
	_, declared := s.update.declared.Load(resourceKey{old.Token(), old.URN.Name()})
	return declared && old.URN.Name() != claim.Name
}

// currentName returns the name that a child from the previous state has under the component's present name.
func (s *scope) currentName(old Resource) string {
	return s.name + strings.TrimPrefix(old.URN.Name(), old.Owner.Name())
}
