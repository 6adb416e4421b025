package deploy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// holdPollInterval is how often a step checks whether it can lift a hold.
const holdPollInterval = time.Second / 2

// hold keeps Flux from applying the syncs that the write changes.
func (s *step) hold(ctx context.Context) error {
	syncs := s.syncsToHold()
	if len(syncs) == 0 {
		return nil
	}
	holdErr := s.connection.Hold(ctx, s.job.Wave.Timeout, syncs...)
	if holdErr == nil {
		return nil
	}
	// Nothing was written under this hold, so it can be lifted. One that an unfinished earlier write left must stay.
	if s.known.Target != nil && s.known.Fingerprints[syncStack] == "" {
		return holdErr
	}
	_, liftErr := s.connection.LiftHold(context.WithoutCancel(ctx), health.Want{Syncs: s.resolved.Syncs()}) // each request has its own timeout
	return errors.Join(holdErr, liftErr)
}

// syncsToHold returns the syncs that the write changes, as they will be and as they were. It returns none if only
// revisions change, because Flux then sees a single write.
func (s *step) syncsToHold() []gitops.Syncs {
	changed := changedSyncs(s.known.Changes(s.found.Release))
	if !changed.needsHold {
		return nil
	}

	type objectKey struct{ namespace, name string }
	staying := map[objectKey]bool{}
	all := []gitops.Syncs{s.resolved.Syncs()}
	for _, sync := range all[0] {
		for _, k := range sync.Kustomizations {
			staying[objectKey{sync.Namespace, k.ObjectName}] = true
		}
	}
	for _, r := range s.earlier {
		all = append(all, r.Syncs())
	}

	for _, syncs := range all {
		maps.DeleteFunc(syncs, func(name string, _ gitops.Sync) bool { return !changed.all && !changed.names[name] })
		for _, sync := range syncs {
			// Flux does not delete the workloads of a Kustomization that is suspended when it is deleted.
			maps.DeleteFunc(sync.Kustomizations, func(_ string, k gitops.Kustomization) bool {
				return sync.DeleteWorkloads && !staying[objectKey{sync.Namespace, k.ObjectName}]
			})
		}
	}
	return all
}

// syncChanges says which syncs a write changes.
type syncChanges struct {
	names map[string]bool
	// all says that a change applies to every sync, like a value of the cluster.
	all bool
	// needsHold says that more than revisions change.
	needsHold bool
}

func changedSyncs(changes []rulebook.Difference) syncChanges {
	changed := syncChanges{names: map[string]bool{}}
	addSettings := func(syncName string) {
		changed.names[syncName] = true
		changed.all = changed.all || syncName == ""
		changed.needsHold = true
	}
	for _, change := range changes {
		switch {
		case change.Part == rulebook.RevisionPart:
			changed.names[change.Name] = true
		case change.Part == rulebook.SettingsPart:
			addSettings(change.Name)
		case change.Part == rulebook.SecretPart && !rulebook.IsInstallSecret(change.Name):
			addSettings(syncOfPath(change.Name))
		case change.Part == rulebook.ExtraPart && change.Name != rulebook.ExtraResources:
			addSettings("")
		}
	}
	return changed
}

// syncOfPath returns the sync that a path in a description leads into, or "".
func syncOfPath(path string) string {
	rest, isInSync := strings.CutPrefix(path, "syncs.")
	if !isInSync {
		return ""
	}
	name, _, _ := strings.Cut(rest, ".")
	return name
}

// liftHold lifts the hold from each sync once its source has fetched the wanted revision. Pulumi has already waited
// for that, except for syncs with gate: false. Each of those gets its own timeout here.
func (s *step) liftHold(ctx context.Context) error {
	want, started := s.want(), time.Now()
	for {
		stillHeld, err := s.connection.LiftHold(ctx, want)
		if err != nil || len(stillHeld) == 0 {
			return err
		}
		hasTimeLeft := slices.ContainsFunc(stillHeld, func(name string) bool { return time.Since(started) < want.Syncs[name].Timeout })
		if !hasTimeLeft {
			s.warn("sync " + strings.Join(stillHeld, ", ") + " stays on hold, since its source does not have its revision; the next rollout lifts the hold")
			return nil
		}
		if err := await.Sleep(ctx, holdPollInterval); err != nil {
			return err
		}
	}
}
