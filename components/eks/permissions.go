package eks

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
)

// permission is one kind of access to one resource. Its statements are built once its inputs are known.
type permission struct {
	inputs     pulumi.StringArray
	statements func(cluster amazon.ARN, inputs []string) ([]statement, error)
}

// grant returns the statements that allow one kind of access to a resource.
type grant func(resource amazon.ARN) []statement

func pullImages(repository amazon.ARN) []statement {
	return []statement{
		allow("*", "ecr:GetAuthorizationToken"), // it takes no resource
		allow(repository.String(), "ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer", "ecr:ListImages"),
	}
}

func scanImages(repository amazon.ARN) []statement {
	return []statement{allow("*", "ecr:GetAuthorizationToken"), allow(repository.String(), "ecr:BatchGetImage", "ecr:ListImages")}
}

func pushToGit(repository amazon.ARN) []statement {
	return []statement{allow(repository.String(), gitPull, "codecommit:GitPush")}
}

// readBucket does not narrow the listing to the prefix: Flux first asks whether the bucket exists.
func readBucket(prefix string) grant {
	return func(bucket amazon.ARN) []statement {
		return []statement{allow(bucket.String(), "s3:ListBucket"), allow(bucket.String()+"/"+prefix+"*", "s3:GetObject")}
	}
}

// decrypt matches an alias with a condition, because an alias as the statement's resource would grant nothing.
func decrypt(key amazon.ARN) []statement {
	s := allow(key.String(), "kms:Decrypt", "kms:DescribeKey")
	if alias := key.Resource; strings.HasPrefix(alias, "alias/") {
		key.Resource = "key/*"
		s.Resource = []string{key.String()}
		s.Condition = condition{"ForAnyValue:StringEquals": {"kms:ResourceAliases": alias}}
	}
	return []statement{s}
}

func allowActions(actions ...string) grant {
	return func(resource amazon.ARN) []statement { return []statement{allow(resource.String(), actions...)} }
}

// permissionsFor returns a permission for each ARN of a list.
func permissionsFor(arns pulumi.StringArray, form amazon.Form, access grant) (permissions []permission) {
	for _, arn := range arns {
		permissions = append(permissions, permission{pulumi.StringArray{arn}, func(cluster amazon.ARN, texts []string) ([]statement, error) {
			if form == amazon.Key && strings.HasPrefix(texts[0], "alias/") {
				return access(amazon.ARN{Partition: cluster.Partition, Service: "kms", Region: cluster.Region, Account: cluster.Account, Resource: texts[0]}), nil
			}
			resource, err := form.ParseInPartitionOf(cluster, texts[0])
			return access(resource), err
		}})
	}
	return permissions
}

// usesRole reports whether a source authenticates with an IAM role. An OCI or bucket URL that is still an output
// is assumed to be in AWS.
func usesRole(sync gitops.Sync) bool {
	isAWS := func(provider string, in pulumi.StringInput, normalise func(string) (string, error), matches func(string) bool) bool {
		if provider != "" {
			return provider == "aws"
		}
		if sync.HasCredentials() {
			return false
		}
		literal, known := input.Literal(in)
		url, _ := normalise(literal)
		assumed := !known && in != nil && sync.Git == nil
		return assumed || matches(url)
	}
	switch {
	case sync.Git != nil:
		return isAWS(sync.Git.Provider, sync.Git.URL, address.Git, func(url string) bool {
			_, found := amazon.CodeCommitAt(url, "")
			return found
		})
	case sync.OCI != nil:
		return isAWS(sync.OCI.Provider, sync.OCI.URL, address.OCI, func(url string) bool {
			_, found := amazon.RepositoryAt(url)
			return found
		})
	case sync.Bucket != nil:
		return isAWS(sync.Bucket.Provider, sync.Bucket.URL, address.Endpoint, func(url string) bool {
			_, found := amazon.S3At(url)
			return found
		})
	default:
		return false
	}
}

var errNotInAWS = errors.New("an IAM role cannot authenticate to this source, which is not in ECR, S3 or CodeCommit; give it credentials, or provider: generic")

// need is a permission that a sync requires, the controller that must have it, and the path of the setting that
// requires it.
type need struct {
	permission
	controller flux.Controller
	at         []string
}

func needsOf(sync gitops.Sync) (needs []need) {
	add := func(c flux.Controller, source gitops.Sync, git, images grant, at ...string) {
		if usesRole(source) {
			needs = append(needs, need{sourcePermission(source, git, images), c, at})
		}
	}
	add(flux.SourceController, sync, allowActions(gitPull), pullImages)
	for _, name := range check.Keys(sync.Images) {
		add(flux.ImageReflectorController, sync.Images[name].Source(), nil, scanImages, "images", name)
	}
	add(flux.ImageAutomationController, sync.PushSource(), pushToGit, nil, "imageUpdates")
	if sync.ImageUpdates != nil && sync.ImageUpdates.Git != nil { // the push credentials have a GitRepository of their own
		add(flux.SourceController, sync.PushSource(), allowActions(gitPull), nil, "imageUpdates", "git")
	}
	return needs
}

// sourcePermission returns the permission for a source that uses a role. git and images are the access to grant to
// a Git or an OCI source. A bucket is only ever read.
func sourcePermission(sync gitops.Sync, git, images grant) permission {
	statementsFor := func(cluster, resource amazon.ARN, isAWS bool, form amazon.Form, access grant) ([]statement, error) {
		if !isAWS {
			return nil, errNotInAWS
		}
		_, err := form.ParseInPartitionOf(cluster, resource.String())
		return access(resource), err
	}
	switch {
	case sync.Git != nil:
		return permission{pulumi.StringArray{sync.Git.URL}, func(cluster amazon.ARN, texts []string) ([]statement, error) {
			url, _ := address.Git(texts[0])
			repository, isAWS := amazon.CodeCommitAt(url, cluster.Account)
			return statementsFor(cluster, repository, isAWS, amazon.CodeCommit, git)
		}}
	case sync.OCI != nil:
		return permission{pulumi.StringArray{sync.OCI.URL}, func(cluster amazon.ARN, texts []string) ([]statement, error) {
			url, _ := address.OCI(texts[0])
			if address.Host(url) == "public.ecr.aws" {
				return []statement{allow("*", "ecr-public:GetAuthorizationToken", "sts:GetServiceBearerToken")}, nil
			}
			repository, isAWS := amazon.RepositoryAt(url)
			return statementsFor(cluster, repository, isAWS, amazon.Repository, images)
		}}
	default:
		return permission{pulumi.StringArray{sync.Bucket.URL, sync.Bucket.Name}, func(cluster amazon.ARN, texts []string) ([]statement, error) {
			url, _ := address.Endpoint(texts[0])
			region, isAWS := amazon.S3At(url)
			bucket := amazon.ARN{Partition: amazon.PartitionOf(region), Service: "s3", Resource: texts[1]}
			return statementsFor(cluster, bucket, isAWS, amazon.Bucket, readBucket(sync.Bucket.Prefix))
		}}
	}
}

func (r Rights) readPermissions() []permission {
	return slices.Concat(permissionsFor(r.ECR, amazon.Repository, pullImages), permissionsFor(r.S3, amazon.Bucket, readBucket("")), permissionsFor(r.CodeCommit, amazon.CodeCommit, allowActions(gitPull)))
}

const (
	gitPull       = "codecommit:GitPull"
	tenantAccount = "flux"
)

// grantee is a service account that gets a role.
type grantee struct {
	// name is a controller's name, or begins with addon- or tenant-.
	name, namespace, account string
	permissions              []permission
	Policies
	existing pulumi.StringInput
	isTenant bool
	path     string
}

// grantees returns the service accounts that need a role.
func (a *FluxArgs) grantees() []grantee {
	namespace := flux.ExistingInstall(&a.Install).Namespace()
	remote := permissionsFor(a.Access.Clusters, amazon.Cluster, allowActions("eks:DescribeCluster"))
	permissions := map[flux.Controller][]permission{
		flux.SourceController:          Rights{ECR: a.Access.ECR, S3: a.Access.S3, CodeCommit: a.Access.CodeCommit}.readPermissions(),
		flux.KustomizeController:       append(permissionsFor(a.Access.KMS, amazon.Key, decrypt), remote...),
		flux.HelmController:            remote,
		flux.ImageReflectorController:  permissionsFor(a.Access.ECR, amazon.Repository, scanImages),
		flux.ImageAutomationController: permissionsFor(a.Access.CodeCommit, amazon.CodeCommit, pushToGit),
		flux.NotificationController:    nil,
	}
	ofTenants := map[string][]permission{}
	needed := map[flux.Controller]bool{}
	for _, name := range check.Keys(a.Syncs) {
		sync := a.Syncs[name]
		for _, n := range needsOf(sync) {
			if _, isTenant := a.Tenants[cmp.Or(sync.Namespace, namespace)]; isTenant {
				ofTenants[sync.Namespace] = append(ofTenants[sync.Namespace], n.permission)
			} else {
				permissions[n.controller] = append(permissions[n.controller], n.permission)
				needed[n.controller] = true
			}
		}
	}

	var grantees []grantee
	for _, c := range check.Keys(permissions) {
		g := grantee{name: string(c), namespace: namespace, account: string(c), permissions: permissions[c], Policies: a.Access.Policies[c], existing: a.Roles.Existing[c]}
		// The user's own manifests may lack the image controllers, so those get a role only if a sync needs one.
		mayBeMissing := a.Install.Manifests != "" && strings.HasPrefix(string(c), "image-") && !needed[c]
		needsRole := a.install().Runs(c) && !mayBeMissing && len(g.permissions) > 0
		isConfigured := g.Policy != nil || len(g.PolicyARNs) > 0 || g.existing != nil
		if needsRole || isConfigured {
			grantees = append(grantees, g)
		}
	}
	for _, name := range check.Keys(a.Addons) {
		addon := a.Addons[name]
		grantees = append(grantees, grantee{name: "addon-" + name, namespace: addon.Namespace, account: addon.ServiceAccount, Policies: Policies{addon.Policy, addon.PolicyARNs}})
	}
	for _, name := range check.Keys(a.Tenants) {
		permissions := slices.Concat(a.Tenants[name].readPermissions(), permissionsFor(a.Tenants[name].KMS, amazon.Key, decrypt), ofTenants[name])
		grantees = append(grantees, grantee{name: "tenant-" + name, namespace: name, account: tenantAccount, permissions: permissions, isTenant: true})
	}
	for i := range grantees {
		grantees[i].path = cmp.Or(a.Roles.Path, "/")
	}
	return grantees
}
