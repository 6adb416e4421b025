package view

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// HistoryPage is a page of the history.
type HistoryPage struct {
	Page
	History HistoryList
	// Next is the value of ?before= for the older entries, or 0.
	Next int
}

// HistoryList is some entries, the newest first.
type HistoryList struct {
	Entries   []Entry
	IsPending bool
	Err       error
}

// Entry is one entry of the history. Its Commits include its revisions.
type Entry struct {
	rollout.Entry
	Label string
}

// entryLabels word the kinds of entry whose stored names would mislead.
var entryLabels = map[string]string{"wave-refused": "gate failed in wave", "wave-entered": "entry gates passed in wave", "wave-reopened": "unplanned change in wave"}

// NewHistoryList describes each revision of some entries, as far as those or some syncs know its commit.
func NewHistoryList(entries []rollout.Entry, syncs []overview.Sync) HistoryList {
	known := map[string]rollout.Commit{}
	for _, sync := range syncs {
		for _, cell := range sync.Waves {
			for _, running := range cell.Running {
				known[running.Commit.Revision] = running.Commit
			}
		}
	}
	for _, entry := range entries {
		for _, shipped := range entry.Commits {
			known[shipped.Commit.Revision] = shipped.Commit
		}
	}

	var list HistoryList
	for _, entry := range entries {
		for _, sync := range slices.Sorted(maps.Keys(entry.Revisions)) {
			commit := known[entry.Revisions[sync]]
			commit.Revision = entry.Revisions[sync]
			entry.Commits = append(entry.Commits, rollout.SyncCommit{Sync: sync, Commit: commit})
		}
		list.Entries = append(list.Entries, Entry{Entry: entry, Label: cmp.Or(entryLabels[entry.What], label(entry.What))})
	}
	return list
}
