// Package v2 is a stand-in for the SDK package through which the provider's components register objects.
package v2

import (
	"errors"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// RegisterResource always fails, so a test that comes to depend on one of those components says so.
func RegisterResource(_ *pulumi.Context, _, _, _ string, _ kubernetes.UntypedArgs, _ ...pulumi.ResourceOption) (pulumi.CustomResource, error) {
	return nil, errors.New("the lab's Kubernetes provider is built without its YAML, Helm and Kustomize components")
}
