package pin

import (
	"context"
	"fmt"

	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/gitsource"
	"github.com/fluxfleet/fluxfleet/internal/ocisource"
)

// A cloud's token goes only to that cloud's own hosts.

func signInToGit(ctx context.Context, env environ.Vars, remote *gitsource.Remote) (err error) {
	if _, isCodeCommit := amazon.CodeCommitAt(remote.URL, ""); isCodeCommit {
		remote.Username, remote.Password, err = amazon.CodeCommitLogin(ctx, env, remote.URL)
	} else if azure.IsDevOps(remote.URL) {
		var client *arm.Client
		if client, err = arm.NewClientIn(env); err == nil {
			remote.Bearer, err = client.Token(ctx, arm.DevOpsScope)
		}
	}
	return unsigned(gitsource.ErrDenied, err)
}

func signInToRegistry(ctx context.Context, env environ.Vars, repository *ocisource.Repository) (err error) {
	if ecr, isECR := amazon.RepositoryAt(repository.URL); isECR {
		repository.Username, repository.Password, err = amazon.RegistryLogin(ctx, env, ecr.Region)
	} else if azure.RegistryOf(repository.URL) != "" {
		var client *arm.Client
		if client, err = arm.NewClientIn(env); err == nil {
			repository.Username, repository.Password, err = client.RegistryLogin(ctx, "https://"+address.Host(repository.URL))
		}
	}
	return unsigned(ocisource.ErrDenied, err)
}

func unsigned(denied, err error) error {
	if err != nil {
		return fmt.Errorf("%w to anyone not signed in: %w", denied, err)
	}
	return nil
}
