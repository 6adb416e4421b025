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
	// ErrDenied means that the registry rejected the credentials, or requires credentials and got none.
	ErrDenied = errors.New("the registry refused access")
	// ErrNotFound means that the registry has no such repository, tag or digest.
	ErrNotFound = errors.New("not in the registry")
)

// Repository is a repository in an OCI registry, with its credentials. If Password is empty, the caller's Docker
// configuration and its credential helpers are used.
type Repository struct {
	// URL is in the form that address.OCI returns.
	URL      string
	Insecure bool

	Username, Password string
	// CA, ClientCertificate and ClientKey are in PEM form.
	CA, ClientCertificate, ClientKey string
}

// Tags lists the repository's tags.
func (r Repository) Tags(ctx context.Context) (tags []string, err error) {
	err = r.withRegistry(ctx, func(repository name.Repository, options []remote.Option) error {
		tags, err = remote.List(repository, options...)
		return err
	})
	return tags, err
}

// Digest returns the digest that a tag points at.
func (r Repository) Digest(ctx context.Context, tag string) (digest string, err error) {
	err = r.withRegistry(ctx, func(repository name.Repository, options []remote.Option) error {
		descriptor, err := remote.Get(repository.Tag(tag), options...)
		if err == nil {
			digest = descriptor.Digest.String()
		}
		return err
	})
	return digest, err
}

// withRegistry calls request with the repository's name and connection options. It converts the registry's HTTP
// errors to this package's errors.
func (r Repository) withRegistry(ctx context.Context, request func(name.Repository, []remote.Option) error) error {
	var nameOptions []name.Option
	if r.Insecure {
		nameOptions = append(nameOptions, name.Insecure)
	}
	repository, err := name.NewRepository(strings.TrimPrefix(r.URL, "oci://"), nameOptions...)
	if err != nil {
		return err
	}
	var clientCertificates []tls.Certificate
	if r.ClientKey != "" {
		certificate, err := tls.X509KeyPair([]byte(r.ClientCertificate), []byte(r.ClientKey))
		if err != nil {
			return err
		}
		clientCertificates = append(clientCertificates, certificate)
	}
	client, err := trust.Client(r.CA, clientCertificates...)
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	auth := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if r.Password != "" {
		auth = remote.WithAuth(&authn.Basic{Username: r.Username, Password: r.Password})
	}

	err = request(repository, []remote.Option{remote.WithContext(ctx), remote.WithTransport(client.Transport), auth})
	if httpErr, ok := errors.AsType[*transport.Error](err); ok {
		switch httpErr.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return ErrDenied
		case http.StatusNotFound:
			return ErrNotFound
		default:
			return fmt.Errorf("the registry returned %d %s", httpErr.StatusCode, http.StatusText(httpErr.StatusCode))
		}
	}
	return err
}
