// Package gitsource reads a Git repository over the network, without a git program, and caches what it downloads.
package gitsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"

	"github.com/fluxfleet/fluxfleet/internal/trust"
)

// ErrDenied means that the Git host rejected the credentials, or requires credentials and got none.
var ErrDenied = errors.New("the host refused access")

// Remote is a Git repository, with its credentials.
type Remote struct {
	// URL is in the form that address.Git returns.
	URL string
	// Account is set on a host where the same URL names another repository in each account, as on CodeCommit.
	Account string

	Username, Password string
	// Bearer is a token for the Authorization header.
	Bearer string
	// CA is the certificate of a private certificate authority, in PEM form.
	CA string

	SSHKey, KnownHosts string

	// Renew, if set, returns the remote with fresh credentials. Downloads may be far apart, and a CodeCommit password lasts
	// only 15 minutes.
	Renew func(context.Context) (Remote, error)

	// Uncached keeps the repository out of the cache directory.
	Uncached bool
}

// Key identifies the repository, whichever credentials read it.
func (r Remote) Key() string { return r.URL + " " + r.Account }

// isStateless reports whether the protocol is HTTP, where each request stands alone.
func (r Remote) isStateless() bool { return strings.HasPrefix(r.URL, "http") }

// connect opens a session. The caller closes it.
func (r Remote) connect(ctx context.Context) (transport.UploadPackSession, error) {
	endpoint, err := transport.NewEndpoint(r.URL)
	if err != nil {
		return nil, err
	}
	auth, err := r.auth(endpoint)
	if err != nil {
		return nil, err
	}
	protocol, err := r.protocol(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	session, err := protocol.NewUploadPackSession(endpoint, auth)
	return session, classifyError(err)
}

func (r Remote) protocol(ctx context.Context, endpoint *transport.Endpoint) (transport.Transport, error) {
	if endpoint.Protocol == "ssh" {
		return gitssh.DefaultClient, trust.CheckHost(ctx, endpoint.Host)
	}
	client, err := trust.Client(r.CA)
	if err != nil {
		return nil, err
	}
	client.Transport.(*http.Transport).DisableKeepAlives = true // nothing closes the client after the session
	return githttp.NewClient(client), nil
}

// withSession connects to the host and calls exchange with the session. Parts of an SSH session cannot be cancelled, so
// if the context ends first, withSession returns and the session finishes in the background.
func withSession[T any](ctx context.Context, r Remote, exchange func(transport.UploadPackSession) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		session, err := r.connect(ctx)
		if err != nil {
			done <- result{err: err}
			return
		}
		value, err := exchange(session)
		_ = session.Close() // the exchange has its own result
		done <- result{value, classifyError(err)}
	}()
	select {
	case finished := <-done:
		return finished.value, finished.err
	case <-ctx.Done():
		var none T
		return none, fmt.Errorf("the host did not respond: %w", ctx.Err())
	}
}

func (r Remote) auth(endpoint *transport.Endpoint) (auth transport.AuthMethod, err error) {
	switch {
	case endpoint.Protocol == "ssh":
		return r.sshAuth(endpoint)
	case r.Bearer != "":
		auth = &githttp.TokenAuth{Token: r.Bearer}
	case r.Password != "":
		auth = &githttp.BasicAuth{Username: r.Username, Password: r.Password}
	}
	return auth, nil
}

func (r Remote) sshAuth(endpoint *transport.Endpoint) (transport.AuthMethod, error) {
	if r.SSHKey == "" {
		return nil, ErrDenied
	}
	auth, err := gitssh.NewPublicKeys(cmp.Or(endpoint.User, "git"), []byte(r.SSHKey), "")
	if err != nil {
		return nil, err
	}
	// go-git reads known hosts only from a file. Host keys are public, so it is safe to write them to disk.
	file, err := os.CreateTemp("", "fluxfleet-known-hosts-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, writeErr := file.WriteString(r.KnownHosts)
	closeErr := file.Close()
	if err := errors.Join(writeErr, closeErr); err != nil {
		return nil, err
	}
	known, err := gitssh.NewKnownHostsDb(file.Name())
	if err != nil {
		return nil, err
	}
	auth.HostKeyCallback = known.HostKeyCallback()
	auth.HostKeyAlgorithms = known.HostKeyAlgorithms(fmt.Sprintf("%s:%d", endpoint.Host, cmp.Or(endpoint.Port, 22)))
	return auth, nil
}

// classifyError converts go-git's errors, which can include the host's whole HTML page, to short ones. SSH
// failures are recognised by their text, here and nowhere else.
func classifyError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed),
		strings.Contains(err.Error(), "unable to authenticate"):
		return ErrDenied
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return fmt.Errorf("%w, or has no such repository", ErrDenied)
	case strings.Contains(err.Error(), "knownhosts:"):
		return errors.New("the SSH host key does not match knownHosts; compare it with `ssh-keyscan HOST`")
	}
	return err
}
