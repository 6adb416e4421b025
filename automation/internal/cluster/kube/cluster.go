package kube

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxclient"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// ErrRejected means that the API server did not accept the credentials.
var ErrRejected = errors.New("the API server rejected the credentials; sign in again")

// fluxClient provides a Cluster's HealthCheck, Hold, LiftHold, Suspend and HastenNewObjects.
type fluxClient = fluxclient.Client

// Cluster implements cluster.Cluster.
type Cluster struct {
	fluxClient
	// Client is the connection to the API server.
	Client dynamic.Interface

	config   *rest.Config
	resolved *stacks.Resolved
}

// Connect returns the cluster of a kubeconfig, which it reads from its text, from a path, or else from where kubectl
// would. It does not use the network, and its errors are problems in the description.
func (k Kind) Connect(r *stacks.Resolved, from fleetstack.Kubeconfig) (*Cluster, error) {
	config, err := restConfig(from, k.Env)
	if err != nil {
		return nil, err
	}
	config.Wrap(k.servers.Wrapper(r.Name + " " + config.Host)) // a gateway may have one URL for many clusters
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, unusableKubeconfig(err)
	}
	api, err := dynamic.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, unusableKubeconfig(err)
	}
	kinds, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, unusableKubeconfig(err)
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))
	return &Cluster{fluxClient: fluxclient.New(api, mapper), Client: api, config: config, resolved: r}, nil
}

// Identify returns the UID of the namespace kube-system, or "" if the account may not read it.
func (k *Cluster) Identify(ctx context.Context) (string, error) {
	namespaces := k.Client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
	system, err := namespaces.Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err):
		return "", nil
	case apierrors.IsUnauthorized(err):
		return "", ErrRejected
	case err != nil:
		return "", err
	}
	return string(system.GetUID()), nil
}

// Preflight finds nothing, because the pre-checks can dry-run against the API server itself.
func (*Cluster) Preflight(context.Context, cluster.Earlier, bool) error { return nil }

// BeforeApply does nothing, because server-side apply adopts the objects that exist.
func (*Cluster) BeforeApply(_ context.Context, _ cluster.Stack, r *stacks.Resolved) (*stacks.Resolved, error) {
	return r, nil
}

// BeforeRemoval does nothing, because each Kustomization's deletionPolicy protects its workloads.
func (*Cluster) BeforeRemoval(context.Context, cluster.Stack) error { return nil }

// Live implements cluster.Cluster.
func (k *Cluster) Live() (*live.Cluster, error) {
	return live.New(k.config)
}

// ConfigurationDrift returns nothing, because Live covers every object.
func (*Cluster) ConfigurationDrift(context.Context) ([]string, error) { return nil, nil }
