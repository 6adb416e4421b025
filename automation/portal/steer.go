package portal

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// runRequest is all that a caller can say about a run. It names nothing to read or to execute.
type runRequest struct {
	Revisions     map[string]string `json:"revisions,omitempty" jsonschema_description:"By sync, a commit, branch, tag or digest"`
	Select        string            `json:"select,omitempty" jsonschema_description:"A label selector"`
	Syncs         []string          `json:"syncs,omitempty" jsonschema_description:"The only syncs whose revision moves"`
	From          string            `json:"from,omitempty" jsonschema_description:"The wave whose verified revisions go to the waves after it"`
	KeepRevisions bool              `json:"keepRevisions,omitempty"`
	Hotfix        bool              `json:"hotfix,omitempty" jsonschema_description:"Pass over waves that have not verified the revision. It needs a reason"`
	Reason        string            `json:"reason,omitempty"`
	AllowRevert   bool              `json:"allowRevert,omitempty"`
	AllowDelete   []string          `json:"allowDelete,omitempty" jsonschema_description:"As KIND/NAME, each Namespace, CRD, PersistentVolumeClaim or Flux controller that the run may prune"`
	SkipChecks    bool              `json:"skipChecks,omitempty"`
}

func (r runRequest) forDriver(key string) rollout.Request {
	return rollout.Request{
		Revisions: r.Revisions, Select: r.Select, Syncs: r.Syncs, From: r.From, KeepRevisions: r.KeepRevisions,
		Hotfix: r.Hotfix, Reason: r.Reason, AllowRevert: r.AllowRevert, AllowDelete: r.AllowDelete, SkipChecks: r.SkipChecks, Key: key,
	}
}

const keyHeader, maxKey = "Idempotency-Key", 200

var keyParameters = []parameter{{keyHeader, "header", "string", "Makes the request safe to repeat: it starts at most one run"}}

type started struct {
	Run string `json:"run"`
	// New is false if the run is one that was unfinished, or that the key had started.
	New bool `json:"new"`
}

func (c call) rollout(request runRequest) (started, error) {
	return c.start(func(key string) (string, bool, error) {
		d, err := c.fleet.reload(c.ctx)
		if err != nil {
			return "", false, err
		}
		return d.Start(c.ctx, request.forDriver(key))
	})
}

type rollbackRequest struct {
	Run         string   `json:"run,omitempty" jsonschema_description:"If given, the command is refused unless this is the latest run"`
	AllowDelete []string `json:"allowDelete,omitempty" jsonschema_description:"As KIND/NAME, each protected object that the rollback may prune"`
	SkipChecks  bool     `json:"skipChecks,omitempty" jsonschema_description:"Go ahead even if the earlier revision cannot be downloaded or built"`
}

func (c call) rollback(request rollbackRequest) (started, error) {
	return c.start(func(key string) (string, bool, error) {
		// A repeat finds that its own run has become the latest.
		if err := c.checkRun(request.Run, key != ""); err != nil {
			return "", false, err
		}
		return c.fleet.driver().StartRollbackWith(c.ctx, rollout.RollbackRequest{Key: key, AllowDelete: request.AllowDelete, SkipChecks: request.SkipChecks})
	})
}

func (c call) start(begin func(key string) (id string, isNew bool, err error)) (s started, err error) {
	key := c.r.Header.Get(keyHeader)
	if len(key) > maxKey {
		return s, badField(keyHeader, "it is longer than %d bytes; use a UUID", maxKey)
	}
	defer c.fleet.nudge()
	err = inTurn(c.ctx, c.fleet.starting, func() error {
		s.Run, s.New, err = begin(key)
		return err
	})
	return s, err
}

// checkRun refuses a command that was meant for an earlier run, as from a page that was left open.
func (c call) checkRun(seen string, orItsRollback bool) error {
	if seen == "" {
		return nil
	}
	number, err := strconv.Atoi(seen)
	if err != nil || number < 1 {
		return badField("run", "give the ID of a run, as the status has it")
	}
	status, err := c.fleet.driver().Progress(c.ctx)
	if err != nil || status.Run != nil && (status.Run.ID == seen || orItsRollback && status.Run.Rollback && status.Run.ID == strconv.Itoa(number+1)) {
		return err
	}
	return &refusal{fmt.Sprintf("run %s is not the latest; look again before you act", seen), "run", http.StatusConflict}
}

type approval struct {
	Run  string `json:"run" jsonschema_description:"The run whose plan was read"`
	Wave string `json:"wave"`
}

func (c call) approve(a approval) (*rollout.Status, error) {
	return c.steer(a.Run, func(d *rollout.Driver) error { return d.Approve(c.ctx, a.Run, a.Wave) })
}

// steer answers with the status that a command leaves.
func (c call) steer(run string, do func(*rollout.Driver) error) (*rollout.Status, error) {
	d, err := c.fleet.driver(), c.checkRun(run, false)
	if err == nil {
		err = do(d)
	}
	if err != nil {
		return nil, err
	}
	defer c.fleet.nudge()
	return d.Progress(c.ctx)
}

type runCommand struct {
	Run string `json:"run,omitempty" jsonschema_description:"If given, the command is refused unless this is the latest run"`
}

type clusterCommand struct {
	Cluster string `json:"cluster"`
	Run     string `json:"run,omitempty" jsonschema_description:"If given, the command is refused unless this is the latest run"`
}

type command[In any] struct {
	name, summary string
	do            func(call, In) (*rollout.Status, error)
}

var runCommands = []command[runCommand]{
	{"pause", "Let the clusters in flight finish, and start no more", onRun((*rollout.Driver).Pause)},
	{"resume", "Let a paused run go on", onRun((*rollout.Driver).Resume)},
	{"abort", "End the run, and undo nothing", onRun((*rollout.Driver).Abort)},
}

var clusterCommands = []command[clusterCommand]{
	{"skip", "Leave a cluster out of the run, and reopen the run if that had failed it", onCluster((*rollout.Driver).Skip)},
	{"suspend", "Stop Flux on a cluster, and keep runs off it", onCluster((*rollout.Driver).Suspend)},
	{"unsuspend", "Undo suspend", onCluster((*rollout.Driver).Unsuspend)},
}

func onRun(do func(*rollout.Driver, context.Context) error) func(call, runCommand) (*rollout.Status, error) {
	return func(c call, in runCommand) (*rollout.Status, error) {
		return c.steer(in.Run, func(d *rollout.Driver) error { return do(d, c.ctx) })
	}
}

func onCluster(do func(*rollout.Driver, context.Context, string) error) func(call, clusterCommand) (*rollout.Status, error) {
	return func(c call, in clusterCommand) (*rollout.Status, error) {
		return c.steer(in.Run, func(d *rollout.Driver) error { return do(d, c.ctx, in.Cluster) })
	}
}
