package main

import (
	"testing"

	"github.com/fluxfleet/fluxfleet/components/fluxtest"
)

func TestProgram(t *testing.T) {
	stack := fluxtest.Options{
		Config: map[string]string{"project:repository": "https://git.example.com/acme/platform"},
		Outputs: map[string]map[string]any{"organization/network/test": {
			"outputs": map[string]any{"accountId": "012345678901", "vpcId": "vpc-1", "dbPassword": "hunter2"},
		}},
	}.Run(t, program)

	if got := stack.Object("ConfigMap", "platform-values").Get("data.vpc_id"); got != "vpc-1" {
		t.Errorf("vpc_id is %v", got)
	}
	if !stack.Object("Kustomization", "platform-apps").After(stack.Object("Kustomization", "platform-infra")) {
		t.Error("apps does not wait for infra")
	}
	if leaks := stack.Exposing("hunter2"); len(leaks) > 0 {
		t.Errorf("the password is in plain text in %v", leaks)
	}
}
