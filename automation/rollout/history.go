package rollout

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// Entry is one thing that happened.
type Entry struct {
	// ID is greater than that of any earlier entry.
	ID int `json:"id"`
	// At is when, and By is who.
	At time.Time `json:"at"`
	By string    `json:"by"`
	// What is its kind, such as run-started, wave-approved or cluster-finished.
	What string `json:"what"`
	// Run, Wave and Cluster say where.
	Run     string `json:"run,omitempty"`
	Wave    string `json:"wave,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// State is the one that a run or a cluster ended in.
	State string `json:"state,omitempty"`
	// Revisions are what the cluster then held, by sync.
	Revisions map[string]string `json:"revisions,omitempty"`
	// Message is a cause, or how a run was asked for.
	Message string `json:"message,omitempty"`
	// Notes are those of a run that starts: what was left unchecked, and what a rollback restores.
	Notes []string `json:"notes,omitempty"`
}

// Page chooses a part of the history.
type Page struct {
	// Cluster, if given, leaves out the entries about other clusters.
	Cluster string
	// Before, if given, takes only the entries with a lower ID.
	Before int
	// Limit is the most entries to return. The default is 100.
	Limit int
}

// bookkeeping is of no interest to people.
var bookkeeping = []rulebook.Kind{rulebook.Leased, rulebook.Released, rulebook.ClusterChanging}

// History returns the latest entries of a page, the oldest first.
func (d *Driver) History(ctx context.Context, page Page) ([]Entry, error) {
	if err := d.fleet.Each(nil, nil); err != nil {
		return nil, err
	}
	entries := []Entry{}
	err := d.record.Backwards(ctx, page.Before, func(number int, e rulebook.Event) bool {
		if !slices.Contains(bookkeeping, e.Kind) && e.Kind != rulebook.ClusterStarted && (page.Cluster == "" || cmp.Or(e.Cluster, page.Cluster) == page.Cluster) {
			entries = append(entries, entryOf(number, e))
		}
		return len(entries) < cmp.Or(page.Limit, 100)
	})
	slices.Reverse(entries)
	return entries, err
}

// followInterval is how often Follow reads the record.
const followInterval = time.Second / 4

// Follow calls visit with each entry after an ID, and then with each new one, whichever process wrote
// it. The start of each cluster's step is among them. It returns
// when the context ends or visit fails, and a slow visit holds up nothing else.
func (d *Driver) Follow(ctx context.Context, after int, visit func(Entry) error) (err error) {
	for err == nil {
		readErr := d.record.Forwards(ctx, after, func(number int, e rulebook.Event) bool {
			if after = number; !slices.Contains(bookkeeping, e.Kind) {
				err = visit(entryOf(number, e))
			}
			return err == nil && ctx.Err() == nil
		})
		if err = cmp.Or(err, readErr); err == nil {
			err = sleep(ctx, followInterval)
		}
	}
	return err
}

func entryOf(number int, e rulebook.Event) Entry {
	entry := Entry{ID: number, At: e.At, By: e.By, What: string(e.Kind), Wave: e.Wave, Cluster: e.Cluster, State: string(e.Outcome), Message: e.Message}
	if e.Run != 0 {
		entry.Run = strconv.Itoa(e.Run)
	}
	if e.Result != nil {
		entry.State, entry.Revisions, entry.Message = string(e.Result.State), e.Result.Revisions, e.Result.Message
	} else if e.Plan != nil {
		entry.Message, entry.Notes = e.Plan.Request, e.Plan.Notes
	}
	return entry
}
