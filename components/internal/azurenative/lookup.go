package azurenative

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// Resource names a resource in ARM.
type Resource struct {
	// Token is the resource's type in Pulumi.
	Token string
	ID    string
	// Args are the arguments of the function that gets it.
	Args map[string]any
}

// ErrOtherSubscription means that a component's provider would write to the wrong subscription.
var ErrOtherSubscription = errors.New("give the component a provider for the right subscription, or none; " +
	"with an OIDC token in the stack's config, set azure-native:subscriptionId or move the token to ARM_OIDC_TOKEN")

// subscriptionInID finds the subscription in a resource's ID, or in the provider's error about a request for one.
var subscriptionInID = regexp.MustCompile(`(?i)(?:^|request failed )/subscriptions/([\w-]+)/`)

// LookUp reads a resource through the provider.
func (p *Provider) LookUp(r Resource, result any) error {
	kind := strings.LastIndex(r.Token, ":") + 1
	var outputs map[string]any
	err := p.ctx.Invoke(r.Token[:kind]+"get"+r.Token[kind:], r.Args, &outputs, p.Option())

	// The provider puts its own subscription into the ID, where the same names may belong to another resource.
	answered, _ := outputs["id"].(string)
	if err != nil {
		answered = err.Error()
	}
	used, wanted := subscriptionInID.FindStringSubmatch(answered), subscriptionInID.FindStringSubmatch(r.ID)
	if used != nil && wanted != nil && !strings.EqualFold(used[1], wanted[1]) && !p.ctx.RunningWithMocks() {
		return fmt.Errorf("it is in the subscription %s, but its provider is for the subscription %s; %w", wanted[1], used[1], ErrOtherSubscription)
	}
	if err != nil {
		return err
	}
	data, err := json.Marshal(outputs)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, result)
}

// httpStatus finds the status in a provider's error, which reaches a program only as text. The provider
// has written it as Status=404, StatusCode=404 and RESPONSE 404.
var httpStatus = regexp.MustCompile(`(?:Status=|StatusCode=|RESPONSE )(\d{3})\b`)

// IsNotFound reports whether LookUp failed because ARM has no such resource. Under mocks, an error without a
// status counts too, since it means that the mocks have no answer for the lookup.
func IsNotFound(ctx *pulumi.Context, err error) bool {
	if err == nil {
		return false
	}
	status := httpStatus.FindStringSubmatch(err.Error())
	if status == nil {
		return ctx.RunningWithMocks()
	}
	return status[1] == "404"
}

// Find is LookUp for a resource that may not exist. Nothing exists in a preview whose provider is not yet configured.
func (p *Provider) Find(r Resource, result any) (exists bool, err error) {
	var found json.RawMessage
	err = p.LookUp(r, &found)
	if IsNotFound(p.ctx, err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("could not determine whether %s exists: %w", r.ID, err)
	}
	var header struct{ ID string }
	if err := json.Unmarshal(found, &header); err != nil || header.ID == "" {
		return false, err
	}
	return true, json.Unmarshal(found, result)
}

// FindUnmanaged is Find for a resource that the stack's state does not hold, as after a crash or the loss of the state.
// name is its name in Pulumi.
func (p *Provider) FindUnmanaged(name string, r Resource, result any) (bool, error) {
	state, err := p.state()
	if err != nil || !state.isKnown || state.holds(name, r) {
		return false, err
	}
	return p.Find(r, result)
}

// stackState is the stack's state from before this update.
type stackState struct {
	resources []ownership.Resource
	// isKnown is false under mocks, and for a fleet's program that is not run by a rollout. Nothing is adopted then.
	isKnown bool
}

func readState(ctx *pulumi.Context, fleet *fleetstack.Fleet) (state stackState, err error) {
	state.resources, state.isKnown, err = ownership.CloudResources(ctx, fleet)
	return state, err
}

func (s stackState) holds(name string, r Resource) bool {
	return slices.ContainsFunc(s.resources, func(old ownership.Resource) bool {
		// A create that failed halfway can leave an entry without outputs, and so without the ID.
		return old.Token() == r.Token && (strings.EqualFold(old.ID, r.ID) || old.ID == "" && old.URN.Name() == name)
	})
}

func (s stackState) holdsChildOf(r Resource) bool {
	return slices.ContainsFunc(s.resources, func(old ownership.Resource) bool {
		return strings.HasPrefix(strings.ToLower(old.ID), strings.ToLower(r.ID)+"/")
	})
}

// Adopt returns the option that imports a resource if it exists and the stack's state does not hold it. The resource is
// described from some inputs, once those are known. If isOurs returns an error for what was found, the update fails.
func Adopt[T any](p *Provider, name string, inputs pulumi.StringArray, describe func(inputs []string) Resource, isOurs func(inputs []string, found T) error) pulumi.ResourceOption {
	id := input.Combine(inputs, func(known []string) (pulumi.ID, error) {
		r := describe(known)
		var found T
		exists, err := p.FindUnmanaged(name, r, &found)
		if err != nil || !exists {
			return "", err
		}
		if err := isOurs(known, found); err != nil {
			return "", fmt.Errorf("%s already exists, and %w", r.ID, err)
		}
		return pulumi.ID(r.ID), nil
	})
	return pulumi.Import(id.(pulumi.IDOutput))
}
