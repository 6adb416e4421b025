package ownership

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/program"
)

// RequireSameClusterID refuses a Kubernetes provider with another clusterIdentifier than before, unless it is for another
// cluster. Pulumi would replace each object: it writes it through the new provider, and then deletes it through the old one.
// In a nested component it does nothing, because the outermost one chooses the provider.
//
// Like Pulumi, it compares with the provider as the state has it now. So once a refused update without a preview has saved
// a new ID under the provider's old URN, that ID is accepted: Pulumi then sees no change, and replaces no object.
func (g *Guard) RequireSameClusterID() {
	if !g.nested {
		g.writesObjects = true
		g.Require(g.checkClusterID)
	}
}

// RequireSameClusterIDUnlessAliased is RequireSameClusterID, except that a component with an alias may change its provider
// too. Claim then has Pulumi delete each object before it writes it, so none is lost.
func (g *Guard) RequireSameClusterIDUnlessAliased() {
	if len(g.options.Aliases) == 0 {
		g.RequireSameClusterID()
	} else if !g.nested {
		g.writesObjects = true
	}
}

// givenProvider returns the component's Kubernetes provider, or nil if it creates its own.
func (s *scope) givenProvider() pulumi.ProviderResource {
	if s.connection != nil {
		return nil
	}
	return s.component.GetProvider(AnyKubernetesType)
}

func (s *scope) checkClusterID() error {
	former, err := s.formerURN()
	if err != nil || former == "" {
		return err
	}
	previous, _ := Previous(s.ctx) // NewGuard has returned the error
	before := formerProviders(previous, former)
	if len(before) == 0 {
		return nil
	}
	now, err := s.presentProvider(before[0].Owner == former)
	if err != nil {
		return err
	}
	old, isLost := now.deletesThrough(before, program.RemoteOf(s.ctx))
	if !isLost {
		return nil
	}
	return errors.Join(s.errAnotherClusterID(now, old), s.markRefusedProvider(previous, former))
}

// errAnotherClusterID explains the refusal, and how to keep the ID of the old provider.
func (s *scope) errAnotherClusterID(now provider, old Resource) error {
	id := fmt.Sprintf("%q", old.ClusterID)
	if old.ClusterID != old.URN.Name() { // it may be secret
		id = fmt.Sprintf("the one that `pulumi stack export` shows for the provider %q", old.URN.Name())
	}
	remedy := "set the given provider's clusterIdentifier to " + id
	switch {
	case now.isOwn && s.connection != nil:
		remedy = "set clusterId to " + id
	case now.isOwn:
		remedy = fmt.Sprintf("give it the provider %q again, and no kubeconfig or context", old.URN.Name())
	}
	return fmt.Errorf("%s: its Kubernetes provider would get another clusterIdentifier, so Pulumi would write each object again and then delete it; "+
		"%s; if the cluster was recreated, run `pulumi refresh` first", s, remedy)
}

// formerProviders returns the providers that may have written a component's objects: its own, or the one that it recorded,
// or else all that it can have been given. It returns none if the component has no objects.
func formerProviders(previous []Resource, component resource.URN) []Resource {
	var own, given []Resource
	var recorded resource.URN
	hasObjects := false
	for _, r := range previous {
		switch {
		case r.URN == component:
			recorded = r.Provider
		case r.Token() == KubernetesProvider && r.Owner == component:
			own = append(own, r)
		case r.Token() == KubernetesProvider && r.Owner == "":
			given = append(given, r)
		case r.Token() == KubernetesProvider && r.Owner.Type() == InstallToken: // an install gives its provider to its syncs
			r.Owner = ""
			given = append(given, r)
		case strings.HasPrefix(r.Token(), "kubernetes:") && r.Owner == component:
			hasObjects = true
		}
	}
	index := slices.IndexFunc(given, func(r Resource) bool { return r.URN == recorded })
	switch {
	case !hasObjects:
		return nil
	case len(own) > 0:
		return own
	case index >= 0:
		return []Resource{given[index]}
	default:
		return slices.DeleteFunc(given, func(r Resource) bool { return wasRefused(previous, r.URN) })
	}
}

// provider is the Kubernetes provider that a component has in this update.
type provider struct {
	isOwn bool
	// clusterID is empty if the provider has none, keeps the one that it has, or gets one that is not known yet.
	clusterID string
	// kubeconfig and context are valid only with hasConnection.
	kubeconfig, context string
	hasConnection       bool
}

func (s *scope) presentProvider(hadOwn bool) (p provider, err error) {
	if given := s.givenProvider(); given != nil {
		settings, _, err := ProviderSettings(s.ctx, given)
		kubeconfig, isSet := settings["kubeconfig"]
		return provider{
			clusterID: text(settings["clusterIdentifier"]), kubeconfig: text(kubeconfig), context: text(settings["context"]),
			hasConnection: !isSet || kubeconfig != nil, // an unknown setting is nil
		}, err
	}
	p.isOwn = true
	switch {
	case s.clusterID != nil:
		p.clusterID, _, err = Await[string](s.ctx, s.clusterID.ToStringOutput())
	case !hadOwn && !s.IsMoving():
		p.clusterID = s.name
	}
	if err == nil && p.clusterID != "" && s.connection != nil {
		p.context = s.connection.context
		p.kubeconfig, p.hasConnection, err = Await[string](s.ctx, s.connection.kubeconfig.ToStringOutput())
	}
	return p, err
}

// deletesThrough returns the former provider through which Pulumi would delete the objects that p has written. remote is
// nil in a Go program.
func (p provider) deletesThrough(before []Resource, remote *program.Remote) (Resource, bool) {
	if p.clusterID == "" || slices.ContainsFunc(before, func(old Resource) bool { return old.ClusterID == p.clusterID }) {
		return Resource{}, false
	}
	// Without an ID on both sides, the provider compares the clusters itself.
	before = slices.DeleteFunc(slices.Clone(before), func(old Resource) bool { return old.ClusterID == "" })
	for _, old := range before {
		if p.hasServerOf(old, remote) {
			return old, true
		}
	}
	// A switch between a given provider and an own one is taken to stay in the cluster, whose address may be written differently.
	if len(before) > 0 && p.isOwn != (before[0].Owner != "") {
		return before[0], true
	}
	return Resource{}, false
}

func (p provider) hasServerOf(old Resource, remote *program.Remote) bool {
	if !p.hasConnection {
		return false
	}
	if p.kubeconfig == old.Kubeconfig && p.context == old.Context {
		return true
	}
	if remote == nil {
		return false
	}
	ours, ourErr := remote.APIServer(p.kubeconfig, p.context)
	theirs, theirErr := remote.APIServer(old.Kubeconfig, old.Context)
	return ourErr == nil && theirErr == nil && ours == theirs // a provider that cannot connect deletes nothing
}
