// Package v4 is a stand-in for the SDK package that holds the argument types of the provider's Helm component.
package v4

import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"

// RepositoryOpts says how to reach a chart repository.
type RepositoryOpts struct {
	CaFile, CertFile, KeyFile pulumi.AssetOrArchive
	Repo, Username, Password  *string
}

// PostRenderer is a command that edits a chart's rendered manifests.
type PostRenderer struct {
	Command string
	Args    []string
}

// RepositoryOptsInput is an input that resolves to RepositoryOpts.
type RepositoryOptsInput pulumi.Input

// PostRendererInput is an input that resolves to a PostRenderer.
type PostRendererInput pulumi.Input
