package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/internal/azureflux"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
	"github.com/fluxfleet/fluxfleet/stacks"
)

var errUnreachable = errors.New("cannot reach the cluster")

const longestMessage = 1000

// contact is a cluster that has answered, and is the one that the record means.
type contact struct {
	resolved *stacks.Resolved
	cluster  health.Cluster
	identity string
	// target says where secrets go in the cluster's manifests. It is nil before there is a release.
	target *rulebook.Target
}

// isNear reports whether this process is expected to reach a cluster, outside a step.
func (d *Driver) isNear(c stacks.Cluster) bool { return c.TaskQueue == "" && d.simulated == nil }

// fromAfar does without the secrets and credentials that only a cluster's workers have.
func fromAfar(sources stacks.Sources, c stacks.Cluster) stacks.Sources {
	sources.Elsewhere = c.TaskQueue != ""
	return sources
}

// resolver is stacks.Cluster.Resolve, or stacks.Cluster.Reach.
type resolver func(stacks.Cluster, context.Context, string, stacks.Sources) (*stacks.Resolved, error)

// description returns a target's frozen description, with today's way of reaching the cluster.
func (d *Driver) description(ctx context.Context, target *rulebook.Target) (stacks.Cluster, error) {
	description, err := d.record.Description(ctx, target.Description)
	if current, listed := d.fleet.Clusters[target.Cluster]; listed {
		description = description.ReachedAs(current)
	}
	return description, err
}

// describeAt reads a target's description, and does not reach the cluster yet.
func (d *Driver) describeAt(ctx context.Context, target *rulebook.Target, sources stacks.Sources, resolve resolver) (*contact, error) {
	description, err := d.description(ctx, target)
	if err != nil {
		return nil, err
	}
	resolved, err := resolve(asReleased(d.withExtra(description, target.Cluster), target.Release), ctx, target.Cluster, sources)
	if err != nil {
		return nil, err
	}
	return &contact{resolved: resolved, target: target}, nil
}

// contactAt reaches a cluster, described as it is in a target. It asks before Pulumi does, since an
// update with nothing to change succeeds against a cluster that is down.
func (d *Driver) contactAt(ctx context.Context, target *rulebook.Target, known rulebook.Cluster, sources stacks.Sources, resolve resolver) (*contact, error) {
	c, err := d.describeAt(ctx, target, sources, resolve)
	if err != nil {
		return nil, err
	}
	return c, d.reach(ctx, c, known)
}

func (d *Driver) reach(ctx context.Context, c *contact, known rulebook.Cluster) (err error) {
	if c.cluster, err = d.connect(ctx, c.resolved); err != nil {
		return err
	}
	if c.identity, err = c.cluster.Identify(ctx); err != nil {
		return fmt.Errorf("%w: %w", errUnreachable, err)
	}
	if c.identity == "" {
		c.identity = known.Identity
	}
	// As another kind its objects would get new names in Pulumi, which would then delete the old ones.
	if known.Kind != "" && known.Kind != c.resolved.Frozen.Kind() {
		return fmt.Errorf("it was rolled out to as %s; to change that, first forget it with `fluxfleet destroy %s --gone --yes`", known.Kind, c.resolved.Name)
	}
	if known.Identity != "" && c.identity != known.Identity {
		return fmt.Errorf("this is not the cluster that was rolled out to under the name %s; correct how it is reached or, "+
			"if it was rebuilt, forget the old one with `fluxfleet destroy %[1]s --gone --yes`", c.resolved.Name)
	}
	return nil
}

// connect uses no network.
func (d *Driver) connect(ctx context.Context, r *stacks.Resolved) (health.Cluster, error) {
	if r.Frozen.AKS != nil {
		client, err := d.arm()
		if err != nil {
			return nil, err
		}
		return azureflux.Connect(ctx, client, r)
	}
	path, text, contextName := r.Kubeconfig()
	key := "kubernetes"
	if eks := r.Frozen.EKS; eks != nil {
		if key = "eks"; path+text+contextName == "" {
			return &health.EKS{ARN: r.CloudID(), Profile: eks.Profile, Env: d.env}, nil
		}
	}
	cluster, err := health.Connect(d.env, path, text, contextName)
	var problems problem.List
	problems.Include(problem.Path{key}, err)
	return cluster, problems.Err()
}

// earlier returns what was last written to a cluster and, if that differs, what it last ran well.
func (d *Driver) earlier(ctx context.Context, known rulebook.Cluster, sources stacks.Sources) ([]*stacks.Resolved, error) {
	var all []*stacks.Resolved
	for _, target := range known.Written() {
		c, err := d.describeAt(ctx, target, sources, stacks.Cluster.Reach)
		if err != nil {
			return nil, err
		}
		all = append(all, c.resolved)
	}
	return all, nil
}

func (c *contact) want(target *rulebook.Target) health.Want {
	return health.Want{Namespace: c.resolved.Namespace(), Controllers: c.resolved.Controllers(), Syncs: c.resolved.Syncs(), Revisions: hashes(target)}
}

func (c *contact) describe(report health.Report) string {
	report.Detail = c.resolved.RedactReport(report.Detail)
	if c.resolved.LacksSecretValues() && !c.target.FullyBuilt { // any name from Git might be a secret
		report.Message = cmp.Or(report.Summary, report.Message)
	}
	return c.redact(report.String())
}

// mask hides the cluster's secrets in a text: by where they go, by what is derived from them, and as they are.
func (c *contact) mask(text string) string {
	return c.maskValues(cmp.Or(c.target, &rulebook.Target{}).SecretUses.MaskNames(text))
}

// maskValues is mask for a text whose objects' names have been masked one by one.
func (c *contact) maskValues(text string) string {
	uses := cmp.Or(c.target, &rulebook.Target{}).SecretUses
	text = c.resolved.Redact(text)
	if len(uses.Expressions) == 0 {
		return text
	}
	for _, sync := range c.resolved.Syncs() {
		values := map[string]string{}
		for _, group := range []pulumi.Map{sync.Values, sync.Secrets} {
			for name, value := range group {
				if text, isText := value.(pulumi.String); isText {
					values[name] = string(text)
				}
			}
		}
		text = redact.Mask(text, diff.Derived(uses.Expressions, values))
	}
	return text
}

// redact makes text fit to show and to record. There may be no contact yet.
func (c *contact) redact(text string) string {
	if c != nil {
		text = c.mask(text)
	}
	if runes := []rune(text); len(runes) > longestMessage {
		return string(runes[:longestMessage/2]) + " … " + string(runes[len(runes)-longestMessage/2:])
	}
	return text
}

func stateOf(report health.Report) rulebook.ClusterState {
	switch report.Verdict {
	case health.Healthy:
		return rulebook.Healthy
	case health.Unknown:
		return rulebook.Unreachable
	default:
		return rulebook.Unhealthy
	}
}
