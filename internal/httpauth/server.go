package httpauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const (
	shutdownGrace = 10 * time.Second
	readTimeout   = time.Minute
)

// Server is a listening socket with its authentication settings. It is safe for concurrent use.
type Server struct {
	options  Options
	users    users
	proxies  []netip.Prefix
	listener net.Listener
}

// Listen validates the options and binds the address. An error in the options matches problem.ErrInvalid. The
// caller must then call Serve or Close.
func Listen(options Options) (*Server, error) {
	proxies, err := options.proxies()
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, proxies: proxies}
	if options.Users != "" {
		s.users, err = readUsers(options.Users)
		if err != nil {
			return nil, err
		}
	}
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(options.Listen, defaultListen))
	if err != nil {
		return nil, problem.Errorf("--listen: %v; give HOST:PORT, such as %s", err, defaultListen)
	}
	if s.users == nil && !address.IP.IsLoopback() {
		return nil, problem.Errorf("other machines could reach %s without authentication; add --users, or listen on 127.0.0.1", options.Listen)
	}
	s.listener, err = net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// URL returns where the server listens, with no slash at the end.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() }

// Close releases the address. It is for a server on which Serve will not be called.
func (s *Server) Close() error { return s.listener.Close() }

// Identify authenticates a request by the trusted proxy's header, or else by its token. Without a users file,
// every caller is named "local" and has every role.
func (s *Server) Identify(r *http.Request) (Identity, bool) {
	if s.users == nil {
		return Identity{"local", []Role{Viewer, Operator, Approver}}, true
	}
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	fromProxy := slices.ContainsFunc(s.proxies, func(p netip.Prefix) bool { return p.Contains(peer.Addr().Unmap()) })
	// If the header is repeated, the client supplied one of the values, so neither can be trusted.
	names := r.Header.Values(cmp.Or(s.options.ProxyHeader, defaultProxyHeader))
	if fromProxy && len(names) == 1 && names[0] != "" {
		return s.users.byName(names[0]), true
	}
	return s.users.byToken(tokenOf(r))
}

// Serve handles requests until the context ends, and then gives the requests in progress ten seconds to finish. It
// rejects unknown Host headers. It does not authenticate: wrap the handler with Identify.Require for that.
func (s *Server) Serve(ctx context.Context, handler http.Handler) error {
	requests := context.WithoutCancel(ctx)
	server := &http.Server{
		Handler:        s.guardHost(handler),
		BaseContext:    func(net.Listener) context.Context { return requests },
		ReadTimeout:    readTimeout,
		MaxHeaderBytes: 64 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	select {
	case err := <-failed:
		closeErr := server.Close()
		return errors.Join(err, closeErr)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(requests, shutdownGrace)
	defer cancel()
	_ = server.Shutdown(grace) // Close, below, ends any request that outlasts the grace period
	<-failed
	return server.Close()
}

// guardHost rejects requests for unknown host names. This prevents DNS rebinding, in which another site's page
// gets the same origin as this server. The attack needs a host name, so IP addresses are always accepted.
func (s *Server) guardHost(next http.Handler) http.Handler {
	known := []string{"localhost"}
	for _, host := range s.options.Hosts {
		known = append(known, hostName(host))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name := hostName(r.Host); net.ParseIP(name) == nil && !slices.Contains(known, name) {
			http.Error(w, fmt.Sprintf("this server does not accept the host name %q; to allow it, start the server with --host", name), http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostName(host string) string {
	if u, err := url.Parse(host); err == nil && u.Host != "" { // as copied from a browser
		host = u.Host
	}
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}
