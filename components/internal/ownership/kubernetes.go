package ownership

import (
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// SetClusterID identifies the cluster of the Kubernetes provider that the component creates for itself.
func (g *Guard) SetClusterID(id pulumi.StringInput) { g.clusterID = id }

// ClaimObject is Claim for a Kubernetes object. Its ID is namespace/name, or the name alone.
func (g *Guard) ClaimObject(token, resourceName, id string) pulumi.ResourceOption {
	return g.Claim(Claim{
		Token: token, Name: resourceName, Movable: true,
		Resembles: func(old Resource) bool { return strings.HasSuffix(old.URN.Name(), "/"+id) },
		IsSame:    func(old Resource) (bool, error) { return g.isInCluster(old, id) },
	})
}

// isInCluster reports whether an object in the state is in the component's cluster, and is not an object of the
// same name in another cluster. The state does not say which provider wrote an object, so the cluster is asked
// whether it has one of that name.
func (s *scope) isInCluster(old Resource, id string) (bool, error) {
	given := s.component.GetProvider(old.Token())
	if given != nil {
		exists, _, err := Await[bool](s.ctx, s.ctx.ExistsResource(old.Token(), pulumi.String(id), nil, "", pulumi.Provider(given)))
		return exists, err
	}

	// A provider that the component creates cannot be asked, since its registration waits for this answer.
	if s.clusterID == nil {
		return true, nil
	}
	ours, known, err := Await[string](s.ctx, s.clusterID.ToStringOutput())
	if err != nil || !known {
		return false, err
	}
	previous, err := s.update.previous()
	for _, r := range previous {
		if r.Owner == old.Owner && r.Token() == KubernetesProvider && string(r.Owner.Type()) == s.token {
			return r.ClusterID == ours, nil
		}
	}
	return true, err
}
