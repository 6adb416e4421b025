// Package trust makes HTTP clients that also trust a private certificate authority.
package trust

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
)

// Client returns an HTTP client that trusts the system's certificate authorities and those in the given PEM text,
// which may be empty. It presents the client certificates to a server that requests one.
func Client(authorities string, clientCertificates ...tls.Certificate) (*http.Client, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	roots.AppendCertsFromPEM([]byte(authorities))
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, Certificates: clientCertificates}
	return &http.Client{Transport: transport}, nil
}
