package deployed

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
)

// Undo is the latest change to one piece of a cluster's release: to a sync, or to what the syncs share.
type Undo struct {
	// Run made the change at the time At. Began is the time of the first write since the cluster's wave last passed.
	Run   int       `json:"run"`
	At    time.Time `json:"at,omitzero"`
	Began time.Time `json:"began,omitzero"`
	// Before is the piece as it was before. For desired.Shared it is the whole release. It is nil if the cluster had no
	// healthy release, or if the change has been undone.
	Before *Target `json:"before,omitempty"`
	// Replaced is what a rollback has begun to replace with Before, and has the same form. The cluster may still run it.
	Replaced *Target `json:"replaced,omitempty"`
	// IsUndone is true once a rollback has restored Before.
	IsUndone bool `json:"undone,omitempty"`
}

// IsLaterThan reports whether a change was made after another. Runs do not write in the order of their numbers.
func (u Undo) IsLaterThan(other Undo) bool {
	return cmp.Or(u.At.Compare(other.At), u.Run-other.Run) > 0
}

// RecordUndo stores what a rollback would restore, when a run begins to write a view's Target. That is the promoted
// target if there is one, since a release that was healthy but whose wave did not pass is not safe to return to.
func (e *Entry) RecordUndo(run int, at time.Time, view Cluster) {
	before, target := cmp.Or(view.Promoted, view.Verified), view.Target
	for _, piece := range target.OwnPieces(slices.Concat(target.ChangedPieces(view.Verified), target.ChangedPieces(before))) {
		undo := Undo{Run: run, At: at, Began: view.ChangeBegan, Before: before}
		if piece == desired.Shared || before != nil && before.IsFirstFormat() {
			e.recordPiece(desired.Shared, undo)
			continue
		}
		undo.Before = before.Only(desired.Scope{piece})
		e.recordPiece(piece, undo)
	}
}

func (e *Entry) recordPiece(piece string, undo Undo) {
	if e.Undo == nil {
		e.Undo = map[string]Undo{}
	}
	if earlier := e.Undo[piece]; earlier.Run != undo.Run || earlier.IsUndone {
		e.Undo[piece] = undo
	}
}

// LatestChange returns the latest change to a piece. The record's first format has one for the whole release, which
// then stands for each sync.
func (e *Entry) LatestChange(piece string) Undo {
	own, whole := e.Undo[piece], e.Undo[desired.Shared]
	if whole.Run > own.Run && whole.Before != nil && whole.Before.IsFirstFormat() {
		return whole
	}
	return own
}

// ChangedBy returns the pieces whose latest change is a run's, and has not been undone.
func (e *Entry) ChangedBy(run int) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.Undo)), func(piece string) bool { return e.Undo[piece].Run != run || e.Undo[piece].IsUndone })
}

// Kept returns the pieces of a cluster's current target that stay as they are when some changes, by piece, are undone.
func (e *Entry) Kept(current *Target, undo map[string]Undo) []string {
	whole := undo[desired.Shared]
	pieces := desired.NewScope(slices.Concat(current.Pieces(), whole.Before.ReleaseOrZero().Pieces())...)
	return slices.DeleteFunc(pieces, func(piece string) bool {
		_, isUndone := undo[piece]
		isPartOfWhole := whole.Before != nil && whole.Before.IsFirstFormat() && e.Undo[piece].Run < whole.Run
		return isUndone || isPartOfWhole
	})
}

// Undone returns a target without some changes, which are by piece. It is nil if there was no healthy release before them.
// If what the syncs share is undone, so is each sync that is not kept.
func Undone(current *Target, undo map[string]Undo, kept []string) *Target {
	replacements := map[string]*Target{}
	if whole, undoesShared := undo[desired.Shared]; undoesShared {
		for _, sync := range kept {
			replacements[sync] = current
		}
		if whole.Before == nil || len(kept) == 0 {
			return whole.Before
		}
		undone := whole.Before.Assemble(nil, replacements)
		undone.Secrets = undone.SecretsInheriting(whole.Before.Release) // a sync that is kept still inherits what is restored
		undone.Extra = whole.Before.Extra
		return undone
	}
	for sync, change := range undo {
		if change.Before == nil {
			return nil
		}
		replacements[sync] = change.Before
	}
	return current.Assemble(current.ReleaseOrZero().Scope, replacements)
}

// Unverify takes a run's changes out of a view's Verified target. A cluster that became healthy and then failed during
// the soak has not verified them.
func (e *Entry) Unverify(run int, view *Cluster) {
	undo := map[string]Undo{}
	for _, piece := range e.ChangedBy(run) {
		undo[piece] = e.Undo[piece]
	}
	if len(undo) > 0 {
		view.Verified = Undone(view.Verified, undo, nil)
	}
}

// BeginUndo records that a rollback begins to replace a view's Target, in each piece of its scope that it does not keep.
func (e *Entry) BeginUndo(scope desired.Scope, kept []string, current *Target) {
	for piece, change := range e.Undo {
		if change.Before == nil || change.Replaced != nil || !scope.Has(piece) || slices.Contains(kept, piece) || current.IsFirstFormat() {
			continue
		}
		change.Replaced = current
		if piece != desired.Shared {
			change.Replaced = current.Only(desired.Scope{piece})
		}
		e.Undo[piece] = change
	}
}

// BeforeInterruptedUndo returns a cluster's target as it was before a rollback of some changes began to write, or nil if none did.
// It is also nil if the cluster has since been seen on the revisions that the rollback wrote.
func (e *Entry) BeforeInterruptedUndo(written *Target, undo map[string]Undo, kept []string) *Target {
	replaced := map[string]Undo{}
	for piece, change := range undo {
		if change.Replaced != nil {
			replaced[piece] = Undo{Before: change.Replaced}
		}
	}
	if len(replaced) == 0 {
		return nil
	}
	before := Undone(written, replaced, kept)
	for sync, revision := range written.Revisions {
		if revision.Hash != before.Revisions[sync].Hash && revision.Hash == e.Seen[sync] {
			return nil
		}
	}
	return before
}

// MarkUndone records that a rollback has undone the latest change to each piece in its scope that it has not kept.
func (e *Entry) MarkUndone(scope desired.Scope, kept []string) {
	for _, piece := range slices.AppendSeq(slices.Clone(scope), maps.Keys(e.Undo)) {
		if latest := e.LatestChange(piece); latest.Run != 0 && scope.Has(piece) && !slices.Contains(kept, piece) {
			e.Undo[piece] = Undo{Run: latest.Run, At: latest.At, IsUndone: true}
		}
	}
}

// HandOver attributes a change to another run, if that has the same piece in its target for the cluster. With onlyIfSame,
// all of the target must be the same. isCarriedOn says whether the run takes up an earlier one's change to a piece.
func (e *Entry) HandOver(run int, target *Target, onlyIfSame bool, isCarriedOn func(earlier int, piece string) bool) {
	differing := target.ChangedPieces(e.View(target.Scope).Target)
	for piece, undo := range e.Undo {
		standsForAll := undo.Before != nil && undo.Before.IsFirstFormat()
		differs := slices.Contains(differing, piece) || (standsForAll || onlyIfSame) && len(differing) > 0
		if !undo.IsUndone && !differs && target.Scope.Has(piece) && isCarriedOn(undo.Run, piece) {
			undo.Run = run
			e.Undo[piece] = undo
		}
	}
}
