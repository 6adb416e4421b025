// Package httpauth authenticates and authorises HTTP requests, and runs a server with safe defaults.
package httpauth

import (
	"context"
	"fmt"
	"net/http"
	"slices"
)

// Role is a set of permissions. Every role includes viewing. Operator and Approver are independent: neither
// includes the other.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Approver Role = "approver"
)

// Identity is an authenticated user.
type Identity struct {
	Name  string
	Roles []Role
}

// Has reports whether the identity has a role. Any role implies Viewer.
func (i Identity) Has(role Role) bool {
	return slices.Contains(i.Roles, role) || role == Viewer && len(i.Roles) > 0
}

// Identify authenticates a request. It returns false if the caller is not authenticated.
type Identify func(*http.Request) (Identity, bool)

type identityKey struct{}

// Require wraps a handler so that it serves only callers who have a role, and rejects cross-origin requests that
// change state. An unauthenticated caller gets 401, which makes a browser prompt for a token. A caller without the
// role gets 403.
func (identify Identify) Require(role Role, next http.Handler) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, authenticated := identify(r)
		switch {
		case !authenticated:
			if r.Header.Get("X-Requested-With") == "" { // a browser would hold a page's own refresh, and prompt for a token out of nowhere
				w.Header().Set("WWW-Authenticate", `Basic realm="fluxfleet", charset="UTF-8"`)
			}
			http.Error(w, "sign in: send your token as a bearer token, or as the password with any user name", http.StatusUnauthorized)
		case !caller.Has(role):
			http.Error(w, fmt.Sprintf("%s lacks the role %s; ask someone who has it", caller.Name, role), http.StatusForbidden)
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), identityKey{}, caller)))
		}
	}))
}

// Caller returns the identity that Require authenticated for a request's context.
func Caller(ctx context.Context) Identity {
	caller, _ := ctx.Value(identityKey{}).(Identity)
	return caller
}
