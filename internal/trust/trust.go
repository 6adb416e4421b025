// Package trust makes the HTTP clients that read sources. They can trust a private certificate authority, and
// never connect to a link-local address, where a cloud's metadata service hands out credentials.
package trust

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"
)

const connectTimeout = 10 * time.Second

// ErrLinkLocal means that a host was not contacted because of its address.
var ErrLinkLocal = errors.New("the host has a link-local address, which fluxfleet does not connect to")

// Client returns an HTTP client that trusts the system's certificate authorities and those in the given PEM text,
// which may be empty. It presents the client certificates to a server that requests one.
func Client(authorities string, clientCertificates ...tls.Certificate) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{Certificates: clientCertificates}
	if authorities != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		roots.AppendCertsFromPEM([]byte(authorities))
		transport.TLSClientConfig.RootCAs = roots
	}
	transport.DialContext = (&net.Dialer{Timeout: connectTimeout, Control: checkConnection}).DialContext
	transport.Proxy = proxyFor
	return &http.Client{Transport: transport}, nil
}

// checkConnection runs after a name is resolved, and so covers redirects and names of link-local addresses.
func checkConnection(_, address string, _ syscall.RawConn) error {
	if target, err := netip.ParseAddrPort(address); err == nil && isLinkLocal(target.Addr()) {
		return ErrLinkLocal
	}
	return nil
}

// proxyFor keeps a proxy from being asked for a link-local address.
func proxyFor(request *http.Request) (*url.URL, error) {
	if address, err := netip.ParseAddr(request.URL.Hostname()); err == nil && isLinkLocal(address) {
		return nil, ErrLinkLocal
	}
	return http.ProxyFromEnvironment(request)
}

// CheckHost returns ErrLinkLocal if a host has such an address. It is for connections that Client does not make,
// and leaves it to them to report a name that does not resolve.
func CheckHost(ctx context.Context, host string) error {
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if slices.ContainsFunc(addresses, isLinkLocal) {
		return ErrLinkLocal
	}
	return nil
}

// awsServices is where EC2 serves metadata and pod credentials over IPv6, in place of link-local addresses.
var awsServices = netip.MustParsePrefix("fd00:ec2::/64")

func isLinkLocal(address netip.Addr) bool {
	return address.Unmap().IsLinkLocalUnicast() || awsServices.Contains(address.WithZone(""))
}
