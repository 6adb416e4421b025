// Package kubernetes, with the packages below it, is a stand-in for the provider's generated Go SDK.
//
// The provider imports that SDK only to implement its YAML, Helm and Kustomize components, which fluxfleet
// does not use. The real one is 24 MB of source and takes many minutes to compile. The stand-in declares
// the few names that the provider needs in order to build.
package kubernetes

// UntypedArgs holds the fields of a Kubernetes object.
type UntypedArgs map[string]any
