package main

import (
	"strings"
	"testing"

	"github.com/fluxfleet/fluxfleet/components/fluxtest"
)

func TestProgram(t *testing.T) {
	stack := fluxtest.Options{Config: map[string]string{
		"project:cluster":    "arn:aws:eks:eu-west-1:012345678901:cluster/prod",
		"project:repository": "oci://012345678901.dkr.ecr.eu-west-1.amazonaws.com/platform",
		"project:sopsKey":    "alias/sops",
		"project:dnsPolicy":  "arn:aws:iam::012345678901:policy/dns",
	}}.Run(t, program)

	if roles := stack.OfType("aws:iam/role:Role"); len(roles) != 3 {
		t.Errorf("want roles for two controllers and the add-on, got %v", roles)
	}
	if policy := stack.Resource("RolePolicy", "source-controller").Get("policy").(string); strings.Contains(policy, "kms:") {
		t.Errorf("source-controller can decrypt: %s", policy)
	}
	if stack.Object("ConfigMap", "platform-values").Get("data.external_dns_iam_role_arn") == nil {
		t.Error("the add-on's role is not among the values")
	}
}
