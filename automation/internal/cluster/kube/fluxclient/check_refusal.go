package fluxclient

import "github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"

// settleRefusals asks each refused Kustomization to try again, once nothing else is being applied. If Flux then
// repeats that a manifest is invalid, it makes that finding final.
func (p *pass) settleRefusals(worst *finding) *finding {
	if p.isApplying() {
		clear(p.retried)
		return worst
	}
	isRetrying := false
	for r, f := range p.checked {
		if f == nil || f.path[len(f.path)-1] != r {
			continue
		}
		if f.refused && p.want.AllowWrites && !p.retried[r] {
			p.retried[r] = true
			p.requestReconcile(r)
			isRetrying = true
		}
		isRetrying = isRetrying || p.retried[r] && !f.failed
	}
	if isRetrying || worst == nil || !worst.refused || !fluxstatus.IsInvalidManifest(worst.detail) {
		return worst
	}
	settled := *worst
	settled.final = true
	return &settled
}

// isApplying reports whether anything but a retry is on its way to the cluster, or whether a retry has succeeded.
func (p *pass) isApplying() bool {
	for r, f := range p.checked {
		if f == nil && p.retried[r] {
			return true
		}
		if f != nil && !f.final && !f.failed && !f.blocked && !p.retried[f.path[len(f.path)-1]] {
			return true
		}
	}
	return p.isAboutToApply
}
