package lab

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// AuthProxyPassword is the password of every user of an AuthProxy.
const AuthProxyPassword = "lab-password"

// AuthProxyHeader is the header in which an AuthProxy sends the user's name. The users of an htpasswd file have no
// X-Forwarded-Email.
const AuthProxyHeader = "X-Forwarded-User"

// oauth2-proxy does not start without an identity provider. Nobody signs in with this one, which is a closed port.
const authProxyConfig = `upstreams = [%q]
https_address = %q
http_address = "-"
tls_cert_file = "cert.pem"
tls_key_file = "key.pem"
cookie_secret = %q
htpasswd_file = "htpasswd"
api_routes = ["^/api/"]

provider = "oidc"
client_id = "unused"
client_secret = "unused"
email_domains = ["*"]
skip_oidc_discovery = true
oidc_issuer_url = "http://127.0.0.1:1"
oidc_jwks_url = "http://127.0.0.1:1"
login_url = "http://127.0.0.1:1"
redeem_url = "http://127.0.0.1:1"
`

// AuthProxy is a real oauth2-proxy that serves HTTPS. A browser signs in through its form, and gets a session cookie.
// Other clients can use basic authentication.
type AuthProxy struct {
	// URL is the proxy's address, with no slash at the end.
	URL string
	// Client trusts the proxy's self-signed certificate.
	Client *http.Client

	server *process
}

// StartAuthProxy starts oauth2-proxy in front of an upstream URL, with its files in a folder, and returns once it responds.
// It installs only oauth2-proxy, not the lab's other tools.
func StartAuthProxy(ctx context.Context, dir, upstream string, users ...string) (*AuthProxy, error) {
	tools, err := install(ctx, []recipe{authProxyRecipe()})
	if err != nil {
		return nil, err
	}
	certificate, key, err := loopbackCertificate()
	if err != nil {
		return nil, err
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(AuthProxyPassword), bcrypt.MinCost)
	if err != nil {
		return nil, err
	}
	var htpasswd strings.Builder
	for _, user := range users {
		fmt.Fprintf(&htpasswd, "%s:%s\n", user, hash)
	}
	address := freeAddress()
	err = writeFiles(dir, map[string]string{
		"cert.pem": string(certificate), "key.pem": string(key), "htpasswd": htpasswd.String(),
		"oauth2-proxy.cfg": fmt.Sprintf(authProxyConfig, upstream, address, (rand.Text() + rand.Text())[:32]),
	})
	if err != nil {
		return nil, err
	}

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	p := &AuthProxy{URL: "https://" + address, Client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}}
	l := &Lab{Dir: dir, tools: tools}
	p.server, err = l.spawn(dir, "oauth2-proxy", nil, "--config", "oauth2-proxy.cfg")
	if err != nil {
		return nil, err
	}
	if err := p.server.await(ctx, func() bool { return respondsOK(ctx, p.Client, p.URL+"/ping") }); err != nil {
		p.Stop()
		return nil, fmt.Errorf("starting oauth2-proxy: %w", err)
	}
	return p, nil
}

// Stop ends the proxy. It may be called more than once.
func (p *AuthProxy) Stop() {
	p.Client.CloseIdleConnections()
	p.server.stop()
}

// loopbackCertificate returns a self-signed certificate for 127.0.0.1 and its key, in PEM.
func loopbackCertificate() (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0)}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), nil
}

func authProxyRecipe() recipe {
	return fromConda("oauth2-proxy", []string{"oauth2-proxy"}, "oauth2-proxy=7.15")
}
