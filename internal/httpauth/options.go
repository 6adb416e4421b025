package httpauth

import (
	"net/netip"
	"strings"

	"github.com/spf13/pflag"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const (
	defaultListen      = "127.0.0.1:8080"
	defaultProxyHeader = "X-Forwarded-Email"
)

// Options configure where a server listens and who may use it. With the zero value it listens on loopback, and
// every caller has every role.
type Options struct {
	// Listen is HOST:PORT. The default is 127.0.0.1:8080.
	Listen string
	// Users is the path of a file with lines of NAME ROLE[,ROLE] [TOKEN]. It is read once. A user without a token
	// authenticates through the proxy, and the name * matches every other user that the proxy authenticates.
	Users string
	// TrustProxy lists the addresses, or ranges such as 10.0.0.0/24, of an authenticating proxy.
	TrustProxy []string
	// ProxyHeader is where that proxy puts the caller's name. The default is X-Forwarded-Email.
	ProxyHeader string
	// Hosts are the names by which the server is reached, besides localhost and IP addresses.
	Hosts []string
}

// AddFlags binds the options to --listen, --users, --trust-proxy, --proxy-header and --host.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Listen, "listen", defaultListen, "the `address` to listen on; any address other than loopback requires --users")
	flags.StringVar(&o.Users, "users", "", "a `file` with lines of NAME ROLE[,ROLE] [TOKEN]")
	flags.StringSliceVar(&o.TrustProxy, "trust-proxy", nil, "the address `range` of an authenticating proxy whose identity header is trusted")
	flags.StringVar(&o.ProxyHeader, "proxy-header", defaultProxyHeader, "the `header` in which the proxy sends the caller's name")
	flags.StringSliceVar(&o.Hosts, "host", nil, "a host `name` by which the server is reached")
}

func (o Options) proxies() (ranges []netip.Prefix, err error) {
	if len(o.TrustProxy) > 0 && o.Users == "" {
		return nil, problem.Errorf("--trust-proxy identifies callers, but does not give them roles; add --users with a file of NAME ROLE lines")
	}
	for _, text := range o.TrustProxy {
		prefix, err := parseAddressOrRange(strings.TrimSpace(text))
		if err != nil || prefix.Bits() == 0 {
			return nil, problem.Errorf("--trust-proxy: %q is not a proxy's address; give an IP address, or a range such as 10.0.0.0/24", text)
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}

func parseAddressOrRange(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Prefix(address.BitLen())
	}
	return netip.ParsePrefix(text)
}
