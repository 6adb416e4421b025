package deploy

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// pulumiAllowance is the time that Pulumi itself gets for one update, on top of what the update waits for.
const pulumiAllowance = time.Minute

// updateFluxStack updates the flux stack, if it differs from the release. The stack also keeps the controllers and
// cloud permissions that the given earlier descriptions need.
func (s *step) updateFluxStack(ctx context.Context, earlier ...*stacks.Resolved) error {
	if !slices.Contains(s.resolved.Parts(), fleetstack.Flux) || !s.job.Plan.WritesControllers() {
		return nil
	}
	combined := s.resolved.WithRightsOf(earlier...)
	combinedRights, err := combined.RightsFingerprint(s.session.Key)
	if err != nil {
		return err
	}
	ownRights, err := s.resolved.WithRightsOf().RightsFingerprint(s.session.Key)
	if err != nil {
		return err
	}

	fingerprint := s.wanted[fluxStack]
	if combinedRights != ownRights {
		fingerprint += "+" + combinedRights
		currentRights, err := earlier[0].WithRightsOf().RightsFingerprint(s.session.Key)
		if err != nil {
			return err
		}
		// If the release only removes permissions, the stack already has all that is needed until they can go.
		holdsCurrent := s.written[fluxStack] == s.known.LastWritten().FluxStackDigest()
		if currentRights == combinedRights && holdsCurrent && combined.Frozen.Flux.Manifests == "" {
			return nil
		}
	}

	if s.written[fluxStack] != fingerprint {
		delete(s.result.Fingerprints, fluxStack)
		if err := s.recordStackChange(ctx, fluxStack); err != nil {
			return err
		}
		s.progress("installing Flux")
		if err := s.updateStack(ctx, combined, fleetstack.Flux, nil); err != nil {
			return err
		}
	}
	// Pulumi has waited for the controllers, so this stack is verified even if the syncs fail.
	s.written[fluxStack] = fingerprint
	s.result.Fingerprints[fluxStack] = fingerprint
	return nil
}

// updateSyncStack updates the sync stack, if it differs from the release. If settings, values or pins change, Flux is
// on hold meanwhile, so that it applies neither the new revision with the old ones nor the old revision with the new.
func (s *step) updateSyncStack(ctx context.Context) error {
	if s.written[syncStack] == s.wanted[syncStack] {
		return nil
	}
	invalidated := []string{syncStack}
	if s.hasNewValues() {
		invalidated = append(invalidated, deployed.ValuesFingerprint)
	}
	if err := s.recordStackChange(ctx, invalidated...); err != nil {
		return err
	}
	s.progress("writing values and sources")
	// A failure of the hold is not the stack's, so it is reported without the stack's name and log.
	var holdErr error
	hold := sync.OnceValue(func() error {
		holdErr = s.hold(ctx)
		return holdErr
	})
	updateErr := s.updateStack(ctx, s.resolved.Resolved, fleetstack.Sync, hold)
	if err := cmp.Or(holdErr, updateErr); err != nil {
		return err
	}
	s.written[syncStack] = s.wanted[syncStack]
	s.movedPins = releases.Pins(s.found.Release)
	maps.DeleteFunc(s.movedPins, func(name, revision string) bool { return s.known.LastWritten().Pins[name].Hash == revision })
	return nil
}

// updateStack runs Pulumi on one of the cluster's stacks. If hold is not nil, it must succeed before the first write. It
// may be called several times.
func (s *step) updateStack(ctx context.Context, r *stacks.Resolved, part fleetstack.Part, hold func() error) error {
	pulumiEngine, stackName := s.session.Engine, state.StackName(r.Name, part)
	if err := s.deployer.Backend.Repair(stackName); err != nil {
		return err
	}
	stack := describeStack(pulumiEngine, r.Name, part, s.loadEarlier)
	others, err := s.confine(ctx, &stack)
	if err != nil {
		return err
	}
	r, err = s.connection.BeforeApply(ctx, stack, r)
	if err != nil {
		return err
	}
	fleet := fleetstack.Fleet{
		Part: part, StateID: s.job.StateID, ValuesToken: "v" + s.wanted[deployed.ValuesFingerprint], KeptPublicKeys: others.publicKeys,
		TakeOver: s.job.Plan.TakeOver, Env: s.session.Sources.Env, State: storedIn(stack),
	}
	isFirstInstall := part == fleetstack.Flux && s.known.Target == nil && len(s.written) == 0
	if isFirstInstall {
		wait := s.precreate(ctx, r)
		defer wait()
	}

	update := engine.Update{
		Program:         r.Program(fleet),
		Prepare:         hold,
		Exclude:         others.urns,
		Create:          true,
		Recover:         s.known.Target != nil && s.known.Fingerprints[string(part)] == "",
		Timeout:         s.writeTimeout(part),
		Warn:            func(warning string) { s.warn(s.resolved.Message(warning)) },
		SkipCheckpoints: isFirstInstall && installSkipsCheckpoints(r),
	}
	refresh := s.refresh
	if update.Recover && part == fleetstack.Sync && s.sharesStack() {
		// Any update clears some of the pending operations that a crash has left, so they do not show whether this sync's
		// last write was interrupted. Those that remain may be another sync's.
		refresh = true
		update.Recover = s.found.Scope == nil
	}
	// A refresh uses the kubeconfig in the stack's state, and only an update replaces that. So if the kubeconfig has
	// changed, an update comes first. It may fail on the objects that the refresh will then repair.
	accessKey, access := string(part)+" access", s.accessFingerprint()
	if refresh && access != s.known.Fingerprints[accessKey] {
		if err := s.deployer.up(ctx, pulumiEngine, s.resolved, part, update); errors.Is(err, engine.ErrTimeout) {
			return err
		}
	}
	update.Refresh = refresh
	if err := s.deployer.up(ctx, pulumiEngine, s.resolved, part, update); err != nil {
		return s.explainTimeout(ctx, err)
	}
	s.result.Fingerprints[accessKey] = access
	return nil
}

// explainTimeout asks the cluster for the cause if an update failed by timing out. Pulumi knows only that a wait
// ran out, but Flux knows why, provided that the write reached it. Any other failure is returned as it is.
func (s *step) explainTimeout(ctx context.Context, failure error) error {
	wasKilled := errors.Is(failure, engine.ErrTimeout)
	timedOut := wasKilled || errors.Is(failure, engine.ErrResourceTimeout)
	if !timedOut || ctx.Err() != nil || s.traits().ProxyAPI != "" {
		return failure
	}
	report := s.connection.HealthCheck(s.want())(ctx)
	if report.Verdict != health.Progressing && report.Verdict != health.Unhealthy {
		return failure
	}
	s.result.State = rulebook.Unhealthy
	s.result.Revisions = report.Running()
	if wasKilled {
		return fmt.Errorf("%w: %s", failure, s.resolved.Describe(report))
	}
	return errors.New(s.resolved.Describe(report))
}

func (s *step) traits() cluster.Traits { return s.deployer.Clusters.Of(s.resolved.Resolved).Traits() }

// accessFingerprint identifies the kubeconfig and the AWS role that the stacks are updated with. It is empty if there is none. The
// record stores it, so what it hashes must not change.
func (s *step) accessFingerprint() string {
	kubeconfig, exists := s.resolved.Kubeconfig()
	if !exists {
		return ""
	}
	mac := hmac.New(sha256.New, s.session.Key)
	fmt.Fprintf(mac, "%s %s %s\n\n", kubeconfig.Path, kubeconfig.Text, kubeconfig.Context)
	if access := s.resolved.AWSAccess(); access != (amazon.Access{}) {
		fmt.Fprintf(mac, "%q %q %q %q\n", access.Profile, access.RoleARN, access.ExternalID, access.SessionName)
	}
	return fmt.Sprintf("%.16x", mac.Sum(nil))
}

// writeTimeout limits one update of a stack to the wave's timeout, or to a longer one that the stack waits for.
func (s *step) writeTimeout(part fleetstack.Part) time.Duration {
	description, timeout := s.resolved.Frozen, s.job.Wave.Timeout
	for _, described := range description.Syncs {
		timeout = max(timeout, described.Timeout)
	}
	if part == fleetstack.Flux {
		timeout = max(timeout, cmp.Or(description.Flux.Timeout, fleetstack.DefaultInstallTimeout))
	}
	return timeout + s.traits().WriteAllowance + pulumiAllowance
}
