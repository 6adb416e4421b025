package main

import (
	"testing"

	"github.com/fluxfleet/fluxfleet/components/fluxtest"
)

func TestProgram(t *testing.T) {
	stack := fluxtest.Options{Config: map[string]string{
		"project:cluster":    "/subscriptions/0000/resourceGroups/prod/providers/Microsoft.ContainerService/managedClusters/prod-us",
		"project:repository": "https://acme@dev.azure.com/acme/platform/_git/platform",
	}}.Run(t, program)

	configuration := stack.Resource("FluxConfiguration", "platform")
	if got := configuration.Get("gitRepository.provider"); got != "Azure" {
		t.Errorf("the provider is %v", got)
	}
	if !configuration.After(stack.Resource("FederatedIdentityCredential", "source-controller")) {
		t.Error("the configuration does not wait until Flux can authenticate")
	}
}
