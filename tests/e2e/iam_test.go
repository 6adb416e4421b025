package e2e

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/stacks"
)

// An independent evaluator judges each role on every request: it may do what is listed for it, and
// none of the rest.
func TestEachRoleHasOnlyThePermissionsItNeeds(t *testing.T) {
	const here = "eu-west-1:012345678901:"
	s := newScene(t)
	s.write("fleet.yaml", strings.ReplaceAll(`name: test
clusters:
  dev:
    flux: {componentsExtra: [image-reflector-controller, image-automation-controller]}
    eks:
      cluster: arn:aws:eks:HEREcluster/dev
      access:
        ecr: ["arn:aws:ecr:HERErepository/images"]
        kms: ["arn:aws:kms:HEREkey/sops", alias/more]
        codecommit: ["arn:aws:codecommit:HEREwritable"]
        clusters: ["arn:aws:eks:HEREcluster/spoke"]
    syncs:
      a: {oci: {url: "oci://012345678901.dkr.ecr.eu-west-1.amazonaws.com/platform"}, kustomizations: {}}
      b: {bucket: {url: s3.eu-west-1.amazonaws.com, name: store, prefix: flux/}, kustomizations: {}}
      c: {git: {url: "https://git-codecommit.eu-west-1.amazonaws.com/v1/repos/code"}, kustomizations: {}}
`, "HERE", here))
	var resources []stacks.Resource
	require.NoError(t, json.Unmarshal([]byte(s.exits(0, fluxfleet, "render", "-o", "json").stdout), &resources))

	const source, kustomize, helm, reflector, automation = "source", "kustomize", "helm", "image-reflector", "image-automation"
	type request struct {
		Policy   string              `json:"policy"`
		Action   string              `json:"action"`
		Resource string              `json:"resource"`
		Context  map[string][]string `json:"context"`
	}
	var requests []request
	var want []bool
	roles := 0
	for _, r := range resources {
		if r.Type != "aws:iam/rolePolicy:RolePolicy" {
			continue
		}
		roles++
		for _, c := range []struct {
			action, resource, alias string
			allowed                 []string
		}{
			{"ecr:GetAuthorizationToken", "*", "", []string{source, reflector}},
			{"ecr:GetDownloadUrlForLayer", "arn:aws:ecr:" + here + "repository/platform", "", []string{source}},
			{"ecr:BatchGetImage", "arn:aws:ecr:" + here + "repository/platform-next-door", "", nil},
			{"ecr:ListImages", "arn:aws:ecr:" + here + "repository/images", "", []string{source, reflector}},
			{"ecr:PutImage", "arn:aws:ecr:" + here + "repository/platform", "", nil},
			{"s3:ListBucket", "arn:aws:s3:::store", "", []string{source}},
			{"s3:GetObject", "arn:aws:s3:::store/flux/a.yaml", "", []string{source}},
			{"s3:GetObject", "arn:aws:s3:::store/other/a.yaml", "", nil},
			{"s3:PutObject", "arn:aws:s3:::store/flux/a.yaml", "", nil},
			{"kms:Decrypt", "arn:aws:kms:" + here + "key/sops", "", []string{kustomize}},
			{"kms:Decrypt", "arn:aws:kms:" + here + "key/2", "alias/more", []string{kustomize}},
			{"kms:Decrypt", "arn:aws:kms:" + here + "key/3", "alias/other", nil},
			{"kms:Encrypt", "arn:aws:kms:" + here + "key/sops", "", nil},
			{"codecommit:GitPull", "arn:aws:codecommit:" + here + "code", "", []string{source}},
			{"codecommit:GitPush", "arn:aws:codecommit:" + here + "code", "", nil},
			{"codecommit:GitPush", "arn:aws:codecommit:" + here + "writable", "", []string{automation}},
			{"eks:DescribeCluster", "arn:aws:eks:" + here + "cluster/spoke", "", []string{kustomize, helm}},
			{"eks:DeleteCluster", "arn:aws:eks:" + here + "cluster/spoke", "", nil},
		} {
			next := request{Policy: r.Inputs["policy"].(string), Action: c.action, Resource: c.resource}
			if c.alias != "" {
				next.Context = map[string][]string{"kms:ResourceAliases": {c.alias}}
			}
			requests = append(requests, next)
			want = append(want, slices.Contains(c.allowed, strings.TrimSuffix(strings.TrimPrefix(r.Name, "flux/"), "-controller")))
		}
	}
	require.Equal(t, 5, roles, "notification-controller needs none")

	input, err := json.Marshal(requests)
	require.NoError(t, err)
	evaluator := s.command("iam-simulate")
	evaluator.Stdin = bytes.NewReader(input)
	printed, err := evaluator.CombinedOutput()
	require.NoError(t, err, string(printed))
	var decisions []string
	require.NoError(t, json.Unmarshal(printed, &decisions))
	for i, r := range requests {
		assert.Equal(t, map[bool]string{true: "Allowed", false: "ImplicitlyDenied"}[want[i]], decisions[i], "%s on %s by %s", r.Action, r.Resource, r.Policy)
	}
}
