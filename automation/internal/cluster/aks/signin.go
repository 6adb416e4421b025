package aks

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/azure/signin"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// The subjects of the findings on sign-in.
const (
	ownSignIn      = "Azure sign-in of fluxfleet"
	providerSignIn = "Azure sign-in of Pulumi's provider"
)

// identityLifetime is how long SignIns reuses an answer: for one run of doctor, but not for the life of a portal.
const identityLifetime = time.Minute

// accounts holds the fleet's sign-ins to Azure. It is safe for concurrent use.
type accounts struct {
	env environ.Vars

	mu sync.Mutex
	// bySubscription has only the key "", unless the identity depends on the subscription.
	bySubscription map[string]*account
}

// account is one set of credentials, and what is known of them. It is safe for concurrent use.
type account struct {
	credentials  signin.Credentials
	subscription string
	client       *arm.Client

	// mu is held while the cloud is asked, so that it is asked once for all clusters.
	mu                sync.Mutex
	isProviderChecked bool
	identities        []cluster.SignIn
	identifiedAt      time.Time
}

// of makes no network request.
func (a *accounts) of(id azure.ID) (*account, error) {
	credentials, err := signin.Find(a.env)
	if err != nil {
		return nil, err
	}
	var subscription string
	if credentials.DependsOnSubscription() {
		subscription = id.Subscription
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if known, exists := a.bySubscription[subscription]; exists {
		return known, nil
	}
	client, err := arm.NewSubscriptionClient(a.env, subscription)
	if err != nil {
		return nil, err
	}
	a.bySubscription[subscription] = &account{credentials: credentials, subscription: subscription, client: client}
	return a.bySubscription[subscription], nil
}

// checkProvider is called before a write of fluxfleet's own, which should not be made if Pulumi cannot follow it.
func (a *account) checkProvider(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.isProviderChecked {
		return nil
	}
	err := a.credentials.CheckProvider(ctx, a.subscription)
	a.isProviderChecked = err == nil
	return err
}

func (a *account) identify(ctx context.Context) []cluster.SignIn {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.identifiedAt) < identityLifetime {
		return a.identities
	}
	own, ownErr := a.credentials.Identify(ctx, a.subscription)
	provider, providerErr := a.credentials.IdentifyProvider(ctx, a.subscription)
	if ownErr == nil && providerErr == nil && !own.Is(provider) {
		providerErr = fmt.Errorf("it is %s, which is not fluxfleet's identity; name one identity for both in the ARM_* variables, or unset AZURE_TOKEN_CREDENTIALS", provider)
	}
	a.identities = []cluster.SignIn{newSignIn(ownSignIn, own, ownErr), newSignIn(providerSignIn, provider, providerErr)}
	if ctx.Err() == nil {
		a.identifiedAt = time.Now()
	}
	return a.identities
}

func newSignIn(subject string, identity signin.Identity, err error) cluster.SignIn {
	if err != nil {
		return cluster.SignIn{Subject: subject, Err: err}
	}
	return cluster.SignIn{Subject: subject, Identity: identity.String()}
}

// SignIns implements cluster.Kind.
func (k Kind) SignIns(ctx context.Context, r *stacks.Resolved) []cluster.SignIn {
	id, _ := azure.ParseCluster(r.CloudID()) // the finding on the cluster reports a wrong ID
	account, err := k.accounts.of(id)
	if err != nil {
		return []cluster.SignIn{{Subject: ownSignIn, Err: err}, {Subject: providerSignIn, Err: err}}
	}
	return account.identify(ctx)
}

// ProviderEnv implements cluster.Kind.
func (k Kind) ProviderEnv() (env environ.Vars, stop func(), err error) {
	credentials, err := signin.Find(k.accounts.env)
	if err != nil {
		return nil, nil, err
	}
	return credentials.ProviderEnv()
}
