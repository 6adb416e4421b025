package amazon

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

const (
	// renewalMargin is the least time that reused credentials have left. A login that is made from them must last as
	// long as a slow download.
	renewalMargin = 20 * time.Minute
	// maxSharedRoles limits the credentials that are kept.
	maxSharedRoles = 1000
)

// sharedRoles holds a *sharedRole for each way to assume a role, in memory only. Each assume-role starts Python, so
// without it every command would take twice as long.
var (
	sharedRoles      = lru.New(maxSharedRoles)
	sharedRolesMutex sync.Mutex
)

// sharedRole is the latest session of an assumed role. It is safe for concurrent use.
type sharedRole struct {
	// turn is a lock whose wait can be cancelled.
	turn    chan struct{}
	session session
	// forget makes the next caller assume the role again.
	forget func()
}

// sharedRoleFor returns the same role only for the same variables, because those say who the caller is.
func sharedRoleFor(a Access, env environ.Vars, region string) *sharedRole {
	key := sha256.Sum256(fmt.Appendf(nil, "%s %q %q %q", a.Key(), region, env, slices.Sorted(slices.Values(env.List()))))
	sharedRolesMutex.Lock()
	defer sharedRolesMutex.Unlock()
	if known, isKnown := sharedRoles.Get(key); isKnown {
		return known.(*sharedRole)
	}
	role := &sharedRole{turn: make(chan struct{}, 1), forget: func() { sharedRoles.Remove(key) }}
	sharedRoles.Add(key, role)
	return role
}

// get returns the session, after it has called assume if there is none that lasts. A failed command ends the session's
// reuse, because it may have been revoked.
func (r *sharedRole) get(ctx context.Context, assume func() (session, error)) (session, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return session{}, ctx.Err()
	}
	if time.Until(r.session.expires) > renewalMargin {
		return r.session, nil
	}
	assumed, err := assume()
	if err != nil {
		r.forget()
		return session{}, err
	}
	assumed.onFailure = r.forget
	r.session = assumed
	return assumed, nil
}
