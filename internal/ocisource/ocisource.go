// Package ocisource reads a repository in an OCI registry.
package ocisource

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/fluxfleet/fluxfleet/internal/trust"
)

var (
	// ErrDenied means that the registry wants other credentials, or any.
	ErrDenied = errors.New("the registry refused access")
	// ErrNotFound means that the registry has no such repository, tag or digest.
	ErrNotFound = errors.New("not in the registry")
)

// Repository is a repository, and the way to sign in to it. Without a password, the caller's Docker
// configuration and its credential helpers are used.
type Repository struct {
	// URL is in the form that address.OCI gives.
	URL      string
	Insecure bool

	Username, Password string
	// CA, ClientCertificate and ClientKey are in PEM form.
	CA, ClientCertificate, ClientKey string
}

// Tags lists the repository's tags.
func (r Repository) Tags(ctx context.Context) (tags []string, err error) {
	err = r.talk(ctx, func(repository name.Repository, options []remote.Option) error {
		tags, err = remote.List(repository, options...)
		return err
	})
	return tags, err
}

// Digest returns the digest that a tag points at.
func (r Repository) Digest(ctx context.Context, tag string) (digest string, err error) {
	err = r.talk(ctx, func(repository name.Repository, options []remote.Option) error {
		descriptor, err := remote.Get(repository.Tag(tag), options...)
		if err == nil {
			digest = descriptor.Digest.String()
		}
		return err
	})
	return digest, err
}

func (r Repository) talk(ctx context.Context, exchange func(name.Repository, []remote.Option) error) error {
	var naming []name.Option
	if r.Insecure {
		naming = append(naming, name.Insecure)
	}
	repository, err := name.NewRepository(strings.TrimPrefix(r.URL, "oci://"), naming...)
	if err != nil {
		return err
	}
	var own []tls.Certificate
	if r.ClientKey != "" {
		certificate, err := tls.X509KeyPair([]byte(r.ClientCertificate), []byte(r.ClientKey))
		if err != nil {
			return err
		}
		own = append(own, certificate)
	}
	client, err := trust.Client(r.CA, own...)
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	auth := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if r.Password != "" {
		auth = remote.WithAuth(&authn.Basic{Username: r.Username, Password: r.Password})
	}

	err = exchange(repository, []remote.Option{remote.WithContext(ctx), remote.WithTransport(client.Transport), auth})
	if refusal, answered := errors.AsType[*transport.Error](err); answered {
		switch refusal.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return ErrDenied
		case http.StatusNotFound:
			return ErrNotFound
		default:
			return fmt.Errorf("the registry answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
		}
	}
	return err
}
