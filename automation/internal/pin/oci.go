package pin

import (
	"context"
	"errors"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/ocisource"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

func (r *Resolver) oci(ctx context.Context, o gitops.OCI, asked string) (rulebook.Revision, error) {
	switch {
	case strings.HasPrefix(asked, "sha256:"):
		return rulebook.Revision{Hash: asked, Given: true}, nil
	case asked != "":
		o.Tag, o.SemVer = asked, ""
	case o.Digest != "":
		return rulebook.Revision{Hash: o.Digest, Given: true}, nil
	}
	return r.once(question{url: text(o.URL), tag: o.Tag, semver: o.SemVer}, func() (rulebook.Revision, error) {
		repository, err := Repository(ctx, r.Env, o)
		if err != nil {
			return rulebook.Revision{}, err
		}
		digest, err := digestOf(ctx, repository, o)
		if errors.Is(err, ocisource.ErrNotFound) {
			err = problem.Errorf("the registry has no %s:%s; push it, or correct the URL or the tag", repository.URL, o.Tag+o.SemVer)
		}
		return rulebook.Revision{Hash: digest}, err
	})
}

func digestOf(ctx context.Context, repository ocisource.Repository, o gitops.OCI) (string, error) {
	if o.SemVer != "" {
		tags, err := repository.Tags(ctx)
		if err != nil {
			return "", err
		}
		if o.Tag, err = highest(tags, o.SemVer); err != nil {
			return "", err
		}
	}
	return repository.Digest(ctx, o.Tag)
}

// Repository signs in to a registry as its sync does or else, in a cloud, as the caller. The inputs
// must be literals.
func Repository(ctx context.Context, env environ.Vars, o gitops.OCI) (ocisource.Repository, error) {
	url, err := address.OCI(text(o.URL))
	repository := ocisource.Repository{
		URL: url, Insecure: o.Insecure, Username: text(o.Username), Password: text(o.Password),
		CA: text(o.CA), ClientCertificate: text(o.ClientCertificate), ClientKey: text(o.ClientKey),
	}
	if err == nil && repository.Password == "" {
		err = signInToRegistry(ctx, env, &repository)
	}
	return repository, err
}
