// Package eks is the kind of cluster that the key eks describes. It is a Kubernetes cluster whose kubeconfig,
// unless the description gives one, is looked up in AWS, and whose controllers must have their AWS credentials.
package eks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Kind implements cluster.Kind.
type Kind struct {
	kube.Kind
	// kubeconfigs holds the kubeconfig with which each cluster last responded, by its ARN and access. It saves the look-up.
	kubeconfigs *sync.Map
	signIns     *memo.Cache[[]cluster.SignIn]
}

// NewKind returns the kind, which signs in to AWS with the variables in env.
func NewKind(env environ.Vars) Kind {
	return Kind{Kind: kube.NewKind(env), kubeconfigs: new(sync.Map), signIns: newSignInCache()}
}

// Open implements cluster.Kind.
func (k Kind) Open(ctx context.Context, r *stacks.Resolved) (cluster.Cluster, error) {
	opened := &Cluster{Cluster: new(kube.Cluster), kind: k, resolved: r, restarts: restarts{}}
	if kubeconfig, _ := r.Kubeconfig(); kubeconfig != (fleetstack.Kubeconfig{}) {
		given, err := k.Kind.Open(ctx, r)
		if err != nil {
			return nil, err
		}
		opened.Cluster = given.(*kube.Cluster)
		opened.hasOwnKubeconfig = true
	}
	return opened, nil
}

// Remedy implements cluster.Kind.
func (k Kind) Remedy(failure error) string {
	text := failure.Error()
	if strings.Contains(text, "EntityAlreadyExists") || strings.Contains(text, "Association already exists") {
		return "roll out again to adopt it, which needs iam:GetRole, iam:ListOpenIDConnectProviders and eks:ListPodIdentityAssociations"
	}
	return cmp.Or(amazon.Remedy(text), cluster.AdoptionRemedy(failure), k.Kind.Remedy(failure))
}

// Cluster implements cluster.Cluster. Unless the description gives a kubeconfig, it has no connection until Identify
// has looked one up in AWS.
type Cluster struct {
	*kube.Cluster
	kind             Kind
	resolved         *stacks.Resolved
	hasOwnKubeconfig bool
	restarts         restarts
}

// Identify implements cluster.Cluster.
func (c *Cluster) Identify(ctx context.Context) (string, error) {
	if c.hasOwnKubeconfig {
		return c.Cluster.Identify(ctx)
	}
	arn, err := amazon.Cluster.Parse(c.resolved.CloudID())
	if err != nil {
		return "", err
	}
	access := c.resolved.AWSAccess()
	key := arn.String() + access.Key()
	known, isKnown := c.kind.kubeconfigs.Load(key)
	if isKnown {
		if identity, err := c.connect(ctx, known.(string)); err == nil {
			return identity, nil
		}
		c.kind.kubeconfigs.Delete(key) // the cluster may have been rebuilt
	}
	kubeconfig, err := access.Connect(ctx, c.kind.Env, arn)
	if err != nil {
		return "", err
	}
	identity, err := c.connect(ctx, kubeconfig)
	if errors.Is(err, kube.ErrRejected) {
		return "", fmt.Errorf("the API server rejected the credentials, which AWS accepts; give %s an access entry on the cluster", principalOf(access))
	}
	if err == nil {
		c.kind.kubeconfigs.Store(key, kubeconfig)
	}
	return identity, err
}

func (c *Cluster) connect(ctx context.Context, kubeconfig string) (identity string, err error) {
	connected, err := c.kind.Connect(c.resolved, fleetstack.Kubeconfig{Text: kubeconfig})
	if err != nil {
		return "", err
	}
	c.Cluster = connected
	return connected.Identify(ctx)
}

func principalOf(access amazon.Access) string {
	if access.RoleARN != "" {
		return access.RoleARN
	}
	return "the user or role that `fluxfleet doctor` names"
}

// BeforeApply gives the controllers their credentials before the syncs are written, so that no sync fails for lack of
// them. If that does not succeed, the health check says why.
func (c *Cluster) BeforeApply(ctx context.Context, stack cluster.Stack, r *stacks.Resolved) (*stacks.Resolved, error) {
	if stack.Part == fleetstack.Sync {
		check := c.credentialsCheck(health.Want{Namespace: r.Namespace(), Controllers: r.Controllers(), PodIdentity: r.PodIdentityControllers()}).forWriter
		if check(ctx).Verdict == health.Progressing {
			health.Await(ctx, check, restartsTimeout, nil)
		}
	}
	return r, ctx.Err()
}

// HealthCheck implements cluster.Cluster.
func (c *Cluster) HealthCheck(want health.Want) health.Check {
	return c.credentialsCheck(want).around(c.Cluster.HealthCheck(want), want.AllowWrites)
}

// credentialsCheck goes by want alone, which before a write is the release that the cluster has, and not the next.
func (c *Cluster) credentialsCheck(want health.Want) credentialsCheck {
	answers := new(memo.Cache[bool]) // each costs an aws command, and a check is repeated
	hasAssociation := func(ctx context.Context, account string) (bool, error) {
		return answers.Get(account, func() (bool, error) {
			arn, err := amazon.Cluster.Parse(c.resolved.CloudID())
			if err != nil {
				return false, err
			}
			found, err := c.resolved.AWSAccess().FindAssociation(ctx, c.kind.Env, arn, want.Namespace, account)
			return found != nil, err
		})
	}
	return credentialsCheck{
		pods:           c.Client.Resource(podsResource).Namespace(want.Namespace),
		podIdentity:    want.PodIdentity,
		managed:        want.Controllers,
		hasAssociation: hasAssociation,
		restarts:       c.restarts,
	}
}
