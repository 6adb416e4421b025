package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
)

// maxSharedKinds bounds the kinds that Discoveries holds for all clusters together. Each takes about 500 bytes.
const maxSharedKinds = 100_000

// Discoveries lets the connections of one command share what each API server serves. It is safe for concurrent use.
type Discoveries struct{ byServer memo.Cache[*served] }

// NewDiscoveries returns an empty Discoveries.
func NewDiscoveries() *Discoveries {
	sizeOf := func(s *served) int {
		if s == nil {
			return 1
		}
		return len(s.apis.APIs)
	}
	return &Discoveries{byServer: memo.Cache[*served]{SizeOf: sizeOf, MaxSize: maxSharedKinds}}
}

// Share makes a connection use the discovery of other connections to the cluster with a name. The URL does not identify
// a cluster, since a gateway may route by the credentials. Call it before any other method.
func (c *Cluster) Share(discoveries *Discoveries, name string) {
	c.shared = discoveries
	c.sharedAs = name + " " + c.config.Host
}

// APIs has the fields of render.Capabilities, which documents them.
type APIs struct {
	KubeVersion  string
	APIs         map[string]bool
	IsNamespaced map[string]bool
}

// served is the result of discovery.
type served struct {
	apis APIs
	// kinds holds each kind's versions, the preferred one first.
	kinds map[schema.GroupKind][]*resource
}

// resource is one version of a kind.
type resource struct {
	schema.GroupVersionResource
	kind         string
	isNamespaced bool
	// isDeletable says that its objects can be listed and deleted.
	isDeletable bool
}

func (r *resource) groupVersionKind() schema.GroupVersionKind {
	return r.GroupVersion().WithKind(r.kind)
}

// scoped returns a namespace, or "" if the kind has none.
func (r *resource) scoped(namespace string) string {
	if !r.isNamespaced {
		return ""
	}
	return namespace
}

// APIs returns what the API server serves.
func (c *Cluster) APIs(ctx context.Context) (APIs, error) {
	s, err := c.discovered(ctx)
	if err != nil {
		return APIs{}, err
	}
	return s.apis, nil
}

// resourceOf returns how a kind is served: in a version if it is, or else in the preferred one. It is nil if it is not served.
func (c *Cluster) resourceOf(ctx context.Context, kind schema.GroupVersionKind) (*resource, error) {
	s, err := c.discovered(ctx)
	if err != nil {
		return nil, err
	}
	versions := s.kinds[kind.GroupKind()]
	if len(versions) == 0 {
		return nil, nil
	}
	exact := slices.IndexFunc(versions, func(r *resource) bool { return r.Version == kind.Version })
	return versions[max(exact, 0)], nil
}

func (c *Cluster) discovered(ctx context.Context) (*served, error) {
	return c.served.Get("", func() (*served, error) {
		if c.shared == nil {
			return c.discover(ctx)
		}
		return c.shared.byServer.Get(c.sharedAs, func() (*served, error) { return c.discover(ctx) })
	})
}

func (c *Cluster) discover(ctx context.Context) (*served, error) {
	s := &served{apis: APIs{APIs: map[string]bool{}, IsNamespaced: map[string]bool{}}, kinds: map[schema.GroupKind][]*resource{}}
	var version errgroup.Group
	version.Go(func() error {
		info, err := c.discovery.ServerVersionWithContext(ctx)
		if err != nil {
			return fmt.Errorf("cannot read the cluster's version: %w", err)
		}
		s.apis.KubeVersion = info.GitVersion
		return nil
	})
	groups, lists, err := discovery.ServerGroupsAndResourcesWithContext(ctx, c.discovery)
	if err := version.Wait(); err != nil {
		return nil, err
	}
	if err != nil && !isExtensionDown(err) {
		return nil, fmt.Errorf("cannot list the cluster's APIs: %w", err)
	}

	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		s.apis.APIs[list.GroupVersion] = true
		byVersion[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			for _, described := range byVersion[version.GroupVersion] {
				s.add(schema.GroupVersion{Group: group.Name, Version: version.Version}, described, version == group.PreferredVersion)
			}
		}
	}
	return s, nil
}

// isExtensionDown reports whether discovery lacks only groups that are down, which Helm ignores too. A group that got a
// 429 exists, and its kinds must not be taken for unknown ones.
func isExtensionDown(err error) bool {
	partial, isPartial := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err)
	if !isPartial {
		return false
	}
	for _, cause := range partial.Groups {
		if apierrors.IsTooManyRequests(cause) {
			return false
		}
	}
	return true
}

func (s *served) add(version schema.GroupVersion, described metav1.APIResource, isPreferred bool) {
	s.apis.APIs[version.String()+"/"+described.Kind] = true
	if isSubresource := strings.Contains(described.Name, "/"); isSubresource {
		return
	}
	kind := version.WithKind(described.Kind).GroupKind()
	s.apis.IsNamespaced[kind.String()] = described.Namespaced
	position := len(s.kinds[kind])
	if isPreferred {
		position = 0
	}
	s.kinds[kind] = slices.Insert(s.kinds[kind], position, &resource{
		GroupVersionResource: version.WithResource(described.Name), kind: described.Kind, isNamespaced: described.Namespaced,
		isDeletable: slices.Contains(described.Verbs, "list") && slices.Contains(described.Verbs, "delete"),
	})
}
