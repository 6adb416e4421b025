package eks

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

var (
	rolePath  = regexp.MustCompile(`^/([\w+=,.@-]+/)*$`)
	addonName = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)
)

// Flux names a tenant's session after its namespace and region, and AWS allows 64 characters.
const longestTenant = 32

// Validate reports every mistake that shows without asking AWS, one a line. NewFlux calls it.
func (a *FluxArgs) Validate() error {
	v := validator{Place: check.New()}
	v.Require("cluster", a.Cluster != nil, "the cluster's ARN")
	v.At("cluster").Text(a.Cluster, normal(amazon.Cluster))
	literal, _ := input.Literal(a.Cluster)
	v.cluster, _ = amazon.Cluster.Parse(literal)
	v.At("flux").Include(a.install().Validate())
	if a.PodIdentity && a.Fargate {
		v.At("podIdentity").Fail("Pod Identity does not work on Fargate; remove it, to use IRSA")
	}

	access := v.At("access")
	v.rights(access, Rights{a.Access.ECR, a.Access.S3, a.Access.KMS, a.Access.CodeCommit})
	v.each(access.At("clusters"), listed(a.Access.Clusters, amazon.Cluster, only()))
	for _, c := range check.Keys(a.Access.Policies) {
		v.controller(access.At("policies", string(c)), a, c)
		v.policies(access.At("policies", string(c)), a.Access.Policies[c])
	}
	v.roles(v.At("roles"), a)
	v.addonsAndTenants(a)
	for _, name := range check.Keys(a.Syncs) {
		for _, n := range needsOf(a.Syncs[name]) {
			v.right(v.At("syncs", name).At(n.at...), n.right)
		}
	}
	if a.Fleet.Includes(fleetstack.Sync) {
		builtIns := pulumi.StringMap{}
		for _, name := range builtInNames {
			builtIns[name] = pulumi.String(name)
		}
		v.Include(a.syncArgs(flux.ExistingInstall(a.install()), builtIns, func(h holder) pulumi.StringInput { return pulumi.String(h.name) }).Validate())
	}
	if v.Err() != nil {
		return v.Err()
	}
	for _, h := range a.holders() { // only its size is left to go wrong
		if texts, known := v.literals(h.inputs()); known {
			_, _, err := h.policy(v.cluster, texts)
			access.Include(err)
		}
	}
	return v.Err()
}

type validator struct {
	check.Place
	// cluster is empty while it is an output, and nothing that depends on it can be checked.
	cluster amazon.ARN
}

func (v validator) literals(inputs pulumi.StringArray) (texts []string, known bool) {
	for _, in := range inputs {
		text, isLiteral := input.Literal(in)
		if !isLiteral {
			return nil, false
		}
		texts = append(texts, text)
	}
	return texts, v.cluster != amazon.ARN{}
}

func (v validator) right(at check.Place, r right) {
	if texts, known := v.literals(r.inputs); known {
		_, err := r.statements(v.cluster, texts)
		at.Include(err)
	}
}

func (v validator) each(at check.Place, rights []right) {
	for i, r := range rights {
		v.right(at.At(strconv.Itoa(i)), r)
	}
}

func (v validator) arn(at check.Place, in pulumi.StringInput, form amazon.Form) {
	v.right(at, listed(pulumi.StringArray{in}, form, only())[0])
}

func (v validator) rights(at check.Place, r Rights) {
	v.each(at.At("ecr"), listed(r.ECR, amazon.Repository, only()))
	v.each(at.At("s3"), listed(r.S3, amazon.Bucket, only()))
	v.each(at.At("kms"), listed(r.KMS, amazon.Key, only()))
	v.each(at.At("codecommit"), listed(r.CodeCommit, amazon.CodeCommit, only()))
}

func (v validator) policies(at check.Place, p Policies) {
	at.At("policy").Text(p.Policy, func(text string) (string, error) {
		_, err := statementsIn(text)
		return text, err
	})
	v.each(at.At("policyArns"), listed(p.PolicyARNs, amazon.Policy, only()))
}

func (validator) controller(at check.Place, a *FluxArgs, c flux.Controller) {
	if !slices.Contains(flux.Controllers(), c) || c == flux.SourceWatcher || !a.install().Runs(c) {
		at.Fail("%s is not a controller of this install that can use a role; name one such as source-controller", c)
	}
}

func (v validator) roles(at check.Place, a *FluxArgs) {
	at.Choices(a.Roles, "oidc")
	v.arn(at.At("oidcProvider"), a.Roles.OIDCProvider, amazon.OIDCProvider)
	v.arn(at.At("permissionsBoundary"), a.Roles.PermissionsBoundary, amazon.Policy)
	if a.Roles.Path != "" && !rolePath.MatchString(a.Roles.Path) {
		at.At("path").Fail("%q is not a path in IAM; begin and end it with /", a.Roles.Path)
	}
	for _, c := range check.Keys(a.Roles.Existing) {
		v.controller(at.At("existing", string(c)), a, c)
		v.arn(at.At("existing", string(c)), a.Roles.Existing[c], amazon.Role)
	}
}

func (v validator) addonsAndTenants(a *FluxArgs) {
	for _, name := range check.Keys(a.Addons) {
		at, addon := v.At("addons", name), a.Addons[name]
		if !addonName.MatchString(name) {
			at.Fail("%q cannot begin the name of a value; use lower-case letters, digits, hyphens and underscores", name)
		}
		at.Require("namespace", addon.Namespace != "", "that of the add-on's pods")
		at.At("namespace").Label(addon.Namespace)
		at.Require("serviceAccount", addon.ServiceAccount != "", "the account that its pods run as")
		at.At("serviceAccount").Name(addon.ServiceAccount)
		v.policies(at, Policies{addon.Policy, addon.PolicyARNs})
	}
	for _, namespace := range check.Keys(a.Tenants) {
		at := v.At("tenants", namespace)
		at.Label(namespace)
		v.rights(at, a.Tenants[namespace])
		switch {
		case len(namespace) > longestTenant || namespace == flux.ExistingInstall(&a.Install).Namespace():
			at.Fail("a tenant needs a namespace of its own, of at most %d characters; choose another", longestTenant)
		case !a.Install.AtLeast("2.7.0"):
			at.Fail("Flux can sign in as a tenant only from 2.7 on; upgrade it")
		}
	}
}
