package rollout

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// updateFlux brings the flux stack up, with the rights of some earlier descriptions beside its own.
func (d *deployment) updateFlux(ctx context.Context, keeping ...*stacks.Resolved) error {
	const stack = string(fleetstack.Flux)
	if !slices.Contains(d.resolved.Parts(), fleetstack.Flux) || d.plan.Rollback {
		return nil
	}
	r, fingerprint := d.resolved.Keeping(keeping...), d.wanted[stack]
	own, err := d.resolved.Keeping().RightsDigest(d.key)
	if err != nil {
		return err
	}
	kept, err := r.RightsDigest(d.key)
	if err != nil {
		return err
	}
	if kept != own {
		fingerprint += "+" + kept
		// Where rights only go, the stack holds all that is needed until then.
		held, err := keeping[0].Keeping().RightsDigest(d.key)
		if err != nil || held == kept && r.Frozen.Flux.Manifests == "" && d.written[stack] == d.known.Held().FluxStackDigest() {
			return err
		}
	}
	if d.written[stack] != fingerprint {
		delete(d.result.Fingerprints, stack)
		if err := d.recordChange(ctx, d.identity, r.Frozen.Kind(), stack); err != nil {
			return err
		}
		d.say("installing Flux")
		if err := d.update(ctx, r, fleetstack.Flux); err != nil {
			return err
		}
	}
	// Pulumi has waited for the controllers, so this much is verified.
	d.written[stack], d.result.Fingerprints[stack] = fingerprint, fingerprint
	return nil
}

// updateSyncs brings the sync stack up. Flux is on hold meanwhile if settings or values change, so that it
// applies neither the new revision with the old ones, nor the old revision with the new.
func (d *deployment) updateSyncs(ctx context.Context, want health.Want) error {
	const stack = string(fleetstack.Sync)
	if d.written[stack] == d.wanted[stack] {
		return d.resume(ctx, want)
	}
	if err := d.recordChange(ctx, d.identity, d.resolved.Frozen.Kind(), stack); err != nil {
		return err
	}
	d.say("writing values and sources")
	if held := d.syncsToHold(); len(held) > 0 {
		if err := d.cluster.Hold(ctx, d.wave.Timeout, held...); err != nil {
			return errors.Join(err, d.undoHold(ctx))
		}
	}
	if err := d.update(ctx, d.resolved, fleetstack.Sync); err != nil {
		return err
	}
	d.written[stack] = d.wanted[stack]
	return d.resume(ctx, want)
}

// undoHold lifts a hold that nothing was written under. One that an earlier write has left must stay.
func (d *deployment) undoHold(ctx context.Context) error {
	if d.known.Target != nil && d.known.Fingerprints[string(fleetstack.Sync)] == "" {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // each request has a timeout of its own
	_, err := d.cluster.Resume(ctx, health.Want{Syncs: d.resolved.Syncs()})
	return err
}

// syncsToHold returns the syncs that the write changes, as they will be and as they were. It returns none if
// only revisions move.
func (d *deployment) syncsToHold() []gitops.Syncs {
	changed, isAll, isNeeded := map[string]bool{}, false, false
	for _, change := range d.known.Changes(d.found.Release) {
		name := change.Name
		switch change.Part {
		case rulebook.ControllersPart:
			continue
		case rulebook.RevisionPart:
			changed[name] = true
			continue
		case rulebook.SecretPart:
			if rulebook.IsOfInstall(name) {
				continue
			}
			name = syncOf(name)
		case rulebook.ExtraPart:
			if name == rulebook.ExtraResources {
				continue
			}
			name = ""
		case rulebook.SettingsPart:
		}
		changed[name], isAll, isNeeded = true, isAll || name == "", true
	}
	if !isNeeded {
		return nil
	}

	now := d.resolved.Syncs()
	staying := map[[2]string]bool{}
	for _, sync := range now {
		for _, k := range sync.Kustomizations {
			staying[[2]string{sync.Namespace, k.ObjectName}] = true
		}
	}
	all := []gitops.Syncs{now}
	for _, r := range d.before {
		all = append(all, r.Syncs())
	}
	for _, syncs := range all {
		maps.DeleteFunc(syncs, func(name string, _ gitops.Sync) bool { return !isAll && !changed[name] })
		for _, sync := range syncs {
			// Flux does not delete the workloads of a Kustomization that is suspended when it goes.
			maps.DeleteFunc(sync.Kustomizations, func(_ string, k gitops.Kustomization) bool {
				return sync.DeleteWorkloads && !staying[[2]string{sync.Namespace, k.ObjectName}]
			})
		}
	}
	return all
}

// syncOf returns the sync that a path in a description leads into, or nothing.
func syncOf(path string) string {
	inSyncs, isInSyncs := strings.CutPrefix(path, "syncs.")
	if !isInSyncs {
		return ""
	}
	name, _, _ := strings.Cut(inSyncs, ".")
	return name
}

// resume lifts the hold. Pulumi has waited for the sources, except for those of syncs with gate: false, which
// get their own timeout here.
func (d *deployment) resume(ctx context.Context, want health.Want) error {
	for begun := time.Now(); ; {
		held, err := d.cluster.Resume(ctx, want)
		if err != nil || len(held) == 0 {
			return err
		}
		if !slices.ContainsFunc(held, func(name string) bool { return time.Since(begun) < want.Syncs[name].Timeout }) {
			d.say("sync " + strings.Join(held, ", ") + " stays on hold, since its source does not have its revision; the next rollout lifts the hold")
			return nil
		}
		if err := sleep(ctx, time.Second/2); err != nil {
			return err
		}
	}
}

// update runs a stack.
func (d *deployment) update(ctx context.Context, r *stacks.Resolved, part fleetstack.Part) (err error) {
	if err := d.home.Repair(stackName(r.Name, part)); err != nil {
		return err
	}
	if r, err = d.prepareARM(ctx, r, part); err != nil {
		return err
	}
	if part == fleetstack.Flux && d.known.Target == nil && len(d.written) == 0 {
		d.engine().Anticipate(ctx, stackName(r.Name, part))
		var meanwhile sync.WaitGroup
		meanwhile.Go(func() { d.engine().Anticipate(ctx, stackName(r.Name, fleetstack.Sync)) })
		defer meanwhile.Wait()
	}
	update := engine.Update{
		Program: r.Program(fleetstack.Fleet{Part: part, StateID: d.stateID, ValuesToken: "v" + d.wanted[valuesFingerprint]}),
		Create:  true, Recover: d.known.Target != nil && d.known.Fingerprints[string(part)] == "", Timeout: d.writeTimeout(part),
		Warn: func(warning string) { d.say(d.redact(warning)) },
	}
	// A refresh uses the kubeconfig in the stack's state, which only an update replaces.
	accessKey, access := string(part)+" access", d.accessFingerprint()
	if d.refresh && access != d.known.Fingerprints[accessKey] {
		if err := d.up(ctx, d.contact, part, update); errors.Is(err, engine.ErrTimeout) {
			return err
		}
	}
	update.Refresh = d.refresh
	if err = d.up(ctx, d.contact, part, update); err == nil {
		d.result.Fingerprints[accessKey] = access
		return nil
	}
	// Pulumi knows only that a wait ran out. Flux knows why, if the write has reached it.
	if ctx.Err() == nil && r.Frozen.AKS == nil && strings.Contains(err.Error(), "timed out") {
		want := d.want(&d.found)
		want.Holding = true
		if report := d.cluster.Watch(want)(ctx); report.Verdict == health.Progressing || report.Verdict == health.Unhealthy {
			d.result.State, d.result.Revisions = rulebook.Unhealthy, report.Revisions
			if errors.Is(err, engine.ErrTimeout) {
				return fmt.Errorf("%w: %s", err, d.describe(report))
			}
			return errors.New(d.describe(report))
		}
	}
	return err
}

// accessFingerprint identifies the kubeconfig that a stack is run with. An AKS cluster has none.
func (d *deployment) accessFingerprint() string {
	if d.resolved.Frozen.AKS != nil {
		return ""
	}
	hash := hmac.New(sha256.New, d.key)
	_, _ = fmt.Fprintln(hash, fmt.Sprintln(d.resolved.Kubeconfig()))
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}

const (
	// pulumiAllowance is the time that Pulumi itself gets for one update, beyond what it waits for.
	pulumiAllowance = time.Minute
	// cloudAllowance is added where a cloud's API does the write, which can take most of that.
	cloudAllowance = time.Hour
	// defaultInstallTimeout is how long the components wait for each controller.
	defaultInstallTimeout = 5 * time.Minute
)

// writeTimeout bounds one update of a stack: by the wave's timeout, or by a longer one that the stack waits for.
func (d *deployment) writeTimeout(part fleetstack.Part) time.Duration {
	c, timeout := d.resolved.Frozen, d.wave.Timeout
	for _, sync := range c.Syncs {
		timeout = max(timeout, sync.Timeout)
	}
	if part == fleetstack.Flux {
		timeout = max(timeout, cmp.Or(c.Flux.Timeout, defaultInstallTimeout))
	}
	if c.AKS != nil {
		timeout += cloudAllowance
	}
	return timeout + pulumiAllowance
}
