package portal

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// runRequest holds the options that a caller can set for a run. None of them names a file, a variable or a command.
type runRequest struct {
	Revisions     map[string]string `json:"revisions,omitempty" jsonschema_description:"The commit, branch, tag or digest to roll out, by sync"`
	Select        string            `json:"select,omitempty" jsonschema_description:"A label selector"`
	Syncs         []string          `json:"syncs,omitempty" jsonschema_description:"The run's scope. It leaves the other syncs, the controllers and the clusters' own values alone"`
	From          string            `json:"from,omitempty" jsonschema_description:"The wave whose verified revisions are promoted to the waves after it"`
	KeepRevisions bool              `json:"keepRevisions,omitempty"`
	Hotfix        bool              `json:"hotfix,omitempty" jsonschema_description:"Bypass earlier waves that have not verified the revision. Requires a reason"`
	Reason        string            `json:"reason,omitempty"`
	AllowRevert   bool              `json:"allowRevert,omitempty"`
	AllowDelete   []string          `json:"allowDelete,omitempty" jsonschema_description:"As KIND/NAME, each Namespace, CRD, PersistentVolumeClaim or Flux controller that the run may prune"`
	SkipChecks    bool              `json:"skipChecks,omitempty"`
	IgnoreWindows bool              `json:"ignoreWindows,omitempty" jsonschema_description:"Start clusters outside their waves' windows. Requires a reason"`
	Expect        string            `json:"expect,omitempty" jsonschema_description:"The digest of a plan. The rollout is refused unless its run would be that plan's"`
	Run           string            `json:"run,omitempty" jsonschema_description:"The ID of an open run to plan or go on with, in place of the other options"`
	Wave          string            `json:"wave,omitempty" jsonschema_description:"Limits the plan of an open run to one wave"`
	ListCommits   bool              `json:"listCommits,omitempty" jsonschema_description:"Add the commits to a plan, as shipments"`
}

func (r runRequest) forDriver(key string) rollout.Request {
	return rollout.Request{
		Revisions: r.Revisions, Select: r.Select, Syncs: r.Syncs, From: r.From, KeepRevisions: r.KeepRevisions,
		Hotfix: r.Hotfix, Reason: r.Reason, AllowRevert: r.AllowRevert, AllowDelete: r.AllowDelete, SkipChecks: r.SkipChecks,
		IgnoreWindows: r.IgnoreWindows, Key: key, Expect: r.Expect, Run: r.Run, Wave: r.Wave, ListCommits: r.ListCommits,
	}
}

const (
	keyHeader = "Idempotency-Key"
	maxKey    = 200
)

var keyParameters = []parameter{{keyHeader, "header", "string", "Makes the request safe to repeat: it starts at most one run"}}

type started struct {
	Run string `json:"run"`
	// New is false if the run was already open, or if an earlier request with the same key started it.
	New bool `json:"new"`
}

func (c call) rollout(request runRequest) (started, error) {
	key, err := c.idempotencyKey()
	if err != nil {
		return started{}, err
	}
	id, isNew, err := c.fleet.StartRun(c.ctx, func() (string, bool, error) {
		d, err := c.fleet.Reload(c.ctx)
		if err != nil {
			return "", false, err
		}
		return d.Start(c.ctx, request.forDriver(key))
	})
	return started{Run: id, New: isNew}, err
}

type rollbackRequest struct {
	Run         string   `json:"run,omitempty" jsonschema_description:"If given, the command is refused unless this is the latest run or, with syncs, the latest of its scope"`
	Syncs       []string `json:"syncs,omitempty" jsonschema_description:"Roll back only these syncs, each to before its own latest change"`
	Select      string   `json:"select,omitempty" jsonschema_description:"A label selector for the clusters to roll back"`
	To          string   `json:"to,omitempty" jsonschema_description:"The ID of the run whose verified release to return to"`
	AllowDelete []string `json:"allowDelete,omitempty" jsonschema_description:"As KIND/NAME, each protected object that the rollback may prune"`
	SkipChecks  bool     `json:"skipChecks,omitempty" jsonschema_description:"Roll back even if the earlier revision cannot be downloaded or built"`
	Expect      string   `json:"expect,omitempty" jsonschema_description:"The digest of a rollback's plan. The rollback is refused if it would undo another change, or abort another run"`
	ListCommits bool     `json:"listCommits,omitempty" jsonschema_description:"Add the commits to a plan, as shipments"`
}

func (r rollbackRequest) forDriver(key string) rollout.RollbackRequest {
	return rollout.RollbackRequest{
		Syncs: r.Syncs, Select: r.Select, To: r.To, AllowDelete: r.AllowDelete, SkipChecks: r.SkipChecks,
		Key: key, Expect: r.Expect, ListCommits: r.ListCommits,
	}
}

func (c call) rollback(request rollbackRequest) (started, error) {
	key, err := c.idempotencyKey()
	if err != nil {
		return started{}, err
	}
	id, isNew, err := c.fleet.StartRollback(c.ctx, func() (string, bool, error) {
		// When a request with a key is repeated, the latest run is the rollback that it started.
		allowItsRollback := key != ""
		if err := c.checkLatestRun(request.Run, len(request.Syncs) > 0, allowItsRollback); err != nil {
			return "", false, err
		}
		return c.fleet.Driver().StartRollbackWith(c.ctx, request.forDriver(key))
	})
	return started{Run: id, New: isNew}, err
}

func (c call) idempotencyKey() (string, error) {
	key := cmp.Or(c.r.Header.Get(keyHeader), c.key)
	if len(key) > maxKey {
		return "", badField(keyHeader, "it is longer than %d bytes; use a UUID", maxKey)
	}
	return key, nil
}

// checkLatestRun refuses a command that was meant for an earlier run, as from a page that was left open.
// An empty id matches any run. With withinScope, the runs for other syncs do not count.
func (c call) checkLatestRun(id string, withinScope, allowItsRollback bool) error {
	if id == "" {
		return nil
	}
	number, err := parseRun(id)
	if err != nil {
		return err
	}
	// runAfter returns nil if there is no such run.
	runAfter := func(distance int) (*rollout.Status, error) {
		status, err := c.fleet.Driver().RunProgress(c.ctx, strconv.Itoa(number+distance))
		if errors.Is(err, rollout.ErrConflict) {
			return nil, nil
		}
		return status, err
	}
	own, ownErr := runAfter(0)
	next, nextErr := runAfter(1)
	if err := cmp.Or(ownErr, nextErr); err != nil {
		return err
	}
	if own != nil && (next == nil || withinScope && !own.Run.Followed || allowItsRollback && next.Run.Rollback) {
		return nil
	}
	return &refusal{Message: fmt.Sprintf("run %s is not the latest run; check the status, and try again", id), Field: "run", status: http.StatusConflict}
}

func parseRun(id string) (int, error) {
	number, err := strconv.Atoi(id)
	if id != "" && (err != nil || number < 1) {
		return 0, badField("run", "use the ID of a run, as shown in the status")
	}
	return number, nil
}
