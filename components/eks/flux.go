// Package eks puts Flux on an EKS cluster, with an IAM role for each controller that needs one and
// the narrowest rights for what it reads.
//
// Rights follow use: a source in ECR, S3 or CodeCommit that has no credentials gets them with no
// further settings. The components make an aws provider for the cluster's region, and a Kubernetes
// provider that signs in through the aws command, unless they are given such.
package eks

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

const roleAnnotation = "eks.amazonaws.com/role-arn"

var signInAsTenants = []flux.Controller{flux.SourceController, flux.KustomizeController, flux.ImageReflectorController, flux.ImageAutomationController}

// Flux is the roles, the install and the syncs of one cluster.
type Flux struct {
	pulumi.ResourceState
	arns pulumi.StringMap
}

// RoleARN returns a controller's role. It is empty if the controller needs none.
func (f *Flux) RoleARN(c flux.Controller) pulumi.StringOutput { return arnOf(f.arns, c) }

// NewFlux registers the roles, then the install, then the syncs. A pod gets its credentials only as
// it starts, so it waits for its role, and is replaced when that changes.
func NewFlux(ctx *pulumi.Context, name string, args *FluxArgs, opts ...pulumi.ResourceOption) (*Flux, error) {
	if err := args.Validate(); err != nil {
		return nil, err
	}
	f := &Flux{arns: pulumi.StringMap{}}
	guard, err := ownership.NewGuard(ctx, fluxToken, name, args.Fleet != nil, opts)
	if err != nil {
		return nil, err
	}
	defer guard.Close()
	s, err := newSite(guard, fluxToken, name, f, args, opts)
	if err != nil {
		return nil, err
	}
	provider, err := s.kubernetes()
	if err != nil {
		return nil, err
	}
	inCluster := []pulumi.ResourceOption{pulumi.Parent(f), pulumi.Provider(provider)}
	install := flux.ExistingInstall(args.install())
	if args.Fleet.Includes(fleetstack.Flux) {
		if f.arns, err = s.registerRoles(); err != nil {
			return nil, err
		}
		if args.Existing {
			install, err = flux.KeepInstall(s.ctx, name+"/install", args.install(), inCluster...)
		} else {
			install, err = flux.NewInstall(s.ctx, name+"/install", s.installArgs(f.arns), inCluster...)
		}
		if err != nil {
			return nil, err
		}
	}
	if args.Fleet.Includes(fleetstack.Sync) {
		arn := func(h holder) pulumi.StringInput { return cmp.Or(f.arns[h.name], pulumi.StringInput(s.plannedARN(h))) }
		if _, err := flux.NewSync(s.ctx, name+"/sync", args.syncArgs(install, s.builtIns(), arn), inCluster...); err != nil {
			return nil, err
		}
	}
	return f, guard.Finish(f, pulumi.Map{"roleArns": f.arns})
}

// install returns the install with the controllers that the syncs need, if it is ours.
func (a *FluxArgs) install() *flux.InstallArgs {
	if a.Existing {
		return &a.Install
	}
	return new(a.Install.WithControllersFor(a.Syncs))
}

func (a *FluxArgs) installArgs(arns pulumi.StringMap) *flux.InstallArgs {
	install := *a.install()
	install.Controllers = map[flux.Controller]flux.ControllerSettings{}
	for _, c := range flux.Controllers() {
		settings := a.Install.Controllers[c]
		if arn := arns[string(c)]; arn != nil && a.PodIdentity {
			settings.PodAnnotations = with(settings.PodAnnotations, fluxapi.PodIdentityRoleAnnotation, arn)
		} else if arn != nil {
			settings.ServiceAccountAnnotations = with(settings.ServiceAccountAnnotations, roleAnnotation, arn)
		}
		// Flux 2.10 has this on, and an older controller that does not know it would stop.
		if len(a.Tenants) > 0 && slices.Contains(signInAsTenants, c) {
			settings.FeatureGates = with(settings.FeatureGates, "ObjectLevelWorkloadIdentity", true)
		}
		// Flux's own requests would get the smallest size, and there requests must equal limits.
		if size := map[string]string{"cpu": "500m", "memory": "1Gi"}; a.Fargate && settings.Resources.Requests == nil && settings.Resources.Limits == nil {
			settings.Resources = flux.Resources{Requests: size, Limits: size}
		}
		if install.Runs(c) {
			install.Controllers[c] = settings
		}
	}
	return &install
}

// with returns a copy of a map that has a key, unless the user has given that.
func with[M ~map[string]V, V any](m M, key string, value V) M {
	changed := M{key: value}
	maps.Copy(changed, m)
	return changed
}

var builtInNames = []string{"cluster_name", "aws_cluster_name", "aws_region", "aws_account_id", "aws_partition", "aws_vpc_id"}

func (s *site) builtIns() pulumi.StringMap {
	return pulumi.StringMap{
		"cluster_name":     s.part(amazon.ARN.Name),
		"aws_cluster_name": s.part(amazon.ARN.Name),
		"aws_region":       s.part(func(c amazon.ARN) string { return c.Region }),
		"aws_account_id":   s.part(func(c amazon.ARN) string { return c.Account }),
		"aws_partition":    s.part(func(c amazon.ARN) string { return c.Partition }),
		"aws_vpc_id":       s.fact(func(f facts) string { return f.vpc }),
	}
}

func (a *FluxArgs) syncArgs(install *flux.Install, builtIns pulumi.StringMap, arn func(holder) pulumi.StringInput) *flux.SyncArgs {
	maps.Copy(builtIns, a.BuiltIns)
	args := &flux.SyncArgs{Install: install, Syncs: gitops.Syncs{}, BuiltIns: builtIns, Gated: a.Fleet != nil, Identities: map[string]flux.Identity{}}
	values := pulumi.Map{}
	for _, h := range a.holders() {
		if name, isAddon := strings.CutPrefix(h.name, "addon-"); isAddon {
			name = strings.ReplaceAll(name, "-", "_")
			values[name+"_iam_role_arn"], values[name+"_namespace"], values[name+"_service_account"] = arn(h), pulumi.String(h.namespace), pulumi.String(h.account)
		} else if h.isTenant {
			args.Identities[h.namespace] = flux.Identity{ServiceAccountName: h.account, Annotations: pulumi.StringMap{roleAnnotation: arn(h)}}
		}
	}
	for name, sync := range a.Syncs {
		for key, value := range values {
			if sync.Secrets[key] == nil {
				sync.Values = with(sync.Values, key, value)
			}
		}
		keys := a.Access.KMS
		if tenant, isTenants := a.Tenants[sync.Namespace]; isTenants {
			keys = tenant.KMS
		}
		args.Syncs[name] = signedIn(sync, len(keys) > 0)
	}
	return args
}

// signedIn returns a sync that uses its role: Flux's default provider would ignore it.
func signedIn(sync gitops.Sync, decrypts bool) gitops.Sync {
	sync.Kustomizations = maps.Clone(sync.Kustomizations)
	for key, k := range sync.Kustomizations {
		if decrypts && k.SOPS == nil {
			k.SOPS = &gitops.SOPS{}
			sync.Kustomizations[key] = k
		}
	}
	sync.Images = maps.Clone(sync.Images)
	for key, image := range sync.Images {
		if usesRole(image.Source()) {
			image.Provider = "aws"
			sync.Images[key] = image
		}
	}
	if usesRole(sync.PushSource()) && sync.ImageUpdates.Git != nil {
		sync.ImageUpdates = new(*sync.ImageUpdates)
		sync.ImageUpdates.Git = new(*sync.ImageUpdates.Git)
		sync.ImageUpdates.Git.Provider = "aws"
	}
	switch {
	case !usesRole(sync):
	case sync.Git != nil:
		sync.Git = new(*sync.Git)
		sync.Git.Provider = "aws"
	case sync.OCI != nil:
		sync.OCI = new(*sync.OCI)
		sync.OCI.Provider = "aws"
	default:
		literal, _ := input.Literal(sync.Bucket.URL)
		url, _ := address.Endpoint(literal)
		region, _ := amazon.S3At(url)
		sync.Bucket = new(*sync.Bucket)
		sync.Bucket.Provider, sync.Bucket.Region = "aws", cmp.Or(sync.Bucket.Region, region)
	}
	return sync
}
