package portal

import (
	"context"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// steeringRoutes returns the routes of the commands that steer a run, a cluster or the fleet.
func steeringRoutes() []route {
	return slices.Concat(
		command(Approver, operation{id: "approve", summary: "Approve a wave of a run"}, call.approve),
		command(Operator, operation{id: "pause", summary: "Pause the run: clusters that are updating finish, and no others start"}, onRun((*rollout.Driver).PauseRun)),
		command(Operator, operation{id: "resume", summary: "Resume a paused run"}, onRun((*rollout.Driver).ResumeRun)),
		command(Operator, operation{id: "abort", summary: "End the run without rolling anything back"}, onRun((*rollout.Driver).AbortRun)),
		command(Operator, operation{id: "skip", summary: "Exclude clusters from the run, and reopen the run if they made it fail"}, call.skip),
		command(Operator, operation{id: "ignore-windows", summary: "Let the run start clusters outside their waves' windows"}, call.ignoreWindows),
		command(Operator, operation{id: "suspend", summary: "Suspend Flux on a cluster, and exclude the cluster from runs"}, onCluster((*rollout.Driver).Suspend)),
		command(Operator, operation{id: "unsuspend", summary: "Undo suspend"}, onCluster((*rollout.Driver).Unsuspend)),
		command(Operator, operation{id: "unlock", summary: "Remove Pulumi's locks on a cluster's stacks, once no run is being worked on"}, onCluster((*rollout.Driver).Unlock)),
		command(Operator, operation{id: "freeze", summary: "Keep rollouts from starting on some clusters, or on all"}, call.freeze),
		command(Operator, operation{id: "unfreeze", summary: "Lift the freezes with one selector, or all"}, call.unfreeze),
	)
}

// steer applies a command, and returns the resulting status. The run and the version are what the caller has seen, and may be empty.
func (c call) steer(run, version string, do func(context.Context, *rollout.Driver) error) (*rollout.Status, error) {
	driver := c.fleet.Driver()
	status, err := driver.Progress(c.ctx)
	if err != nil {
		return nil, err
	}
	isShown := status.Run != nil && status.Run.ID == run || slices.ContainsFunc(status.Runs, func(open rollout.Run) bool { return open.ID == run })
	if !isShown {
		if err := c.checkLatestRun(run, true, false); err != nil {
			return nil, err
		}
	}
	defer c.fleet.Wake()
	if err := do(rollout.IfVersion(c.ctx, version), driver); err != nil {
		return nil, err
	}
	return c.fleet.Status(c.ctx)
}

type approval struct {
	Run     string `json:"run" jsonschema_description:"The ID of the run whose plan the approver reviewed"`
	Wave    string `json:"wave"`
	Version string `json:"version,omitempty" jsonschema_description:"If given, the command is refused unless the status still has this version"`
}

func (c call) approve(in approval) (*rollout.Status, error) {
	return c.steer(in.Run, in.Version, func(ctx context.Context, d *rollout.Driver) error { return d.Approve(ctx, in.Run, in.Wave) })
}

type runCommand struct {
	Run     string `json:"run,omitempty" jsonschema_description:"The ID of an open run. It is required if there are several"`
	Version string `json:"version,omitempty" jsonschema_description:"If given, the command is refused unless the status still has this version"`
}

func onRun(do func(*rollout.Driver, context.Context, string) error) func(call, runCommand) (*rollout.Status, error) {
	return func(c call, in runCommand) (*rollout.Status, error) {
		return c.steer(in.Run, in.Version, func(ctx context.Context, d *rollout.Driver) error { return do(d, ctx, in.Run) })
	}
}

type clusterCommand struct {
	Cluster string `json:"cluster"`
	Run     string `json:"run,omitempty" jsonschema_description:"If given, the command is refused unless this run is open or the latest"`
	Version string `json:"version,omitempty" jsonschema_description:"If given, the command is refused unless the status still has this version"`
}

func onCluster(do func(*rollout.Driver, context.Context, string) error) func(call, clusterCommand) (*rollout.Status, error) {
	return func(c call, in clusterCommand) (*rollout.Status, error) {
		return c.steer(in.Run, in.Version, func(ctx context.Context, d *rollout.Driver) error { return do(d, ctx, in.Cluster) })
	}
}

type skipCommand struct {
	Cluster  string   `json:"cluster,omitempty" jsonschema_description:"It is required unless clusters is given"`
	Clusters []string `json:"clusters,omitempty" jsonschema_description:"They are skipped in order, until one cannot be"`
	Run      string   `json:"run,omitempty" jsonschema_description:"The ID of an open or failed run. It is required if there are several"`
}

func (c call) skip(in skipCommand) (*rollout.Status, error) {
	clusters := in.Clusters
	if in.Cluster != "" {
		clusters = append(clusters, in.Cluster)
	}
	if len(clusters) == 0 {
		return nil, badField("cluster", "it is missing; name a cluster to skip")
	}
	return c.steer(in.Run, "", func(ctx context.Context, d *rollout.Driver) error {
		for _, cluster := range clusters {
			if err := d.SkipIn(ctx, in.Run, cluster); err != nil {
				return err
			}
		}
		return nil
	})
}

type windowOverride struct {
	Run    string `json:"run,omitempty" jsonschema_description:"The ID of an open run. It is required if there are several"`
	Reason string `json:"reason"`
}

func (c call) ignoreWindows(in windowOverride) (*rollout.Status, error) {
	return c.steer(in.Run, "", func(ctx context.Context, d *rollout.Driver) error { return d.IgnoreWindows(ctx, in.Run, in.Reason) })
}

type freezeRequest struct {
	Reason string `json:"reason"`
	Select string `json:"select,omitempty" jsonschema_description:"A label selector. By default every cluster is frozen"`
	Until  string `json:"until,omitempty" jsonschema_description:"A duration such as 72h, a time in UTC such as 2027-01-04 09:00, or RFC 3339"`
}

func (c call) freeze(in freezeRequest) (*rollout.Status, error) {
	until, err := rollout.ParseUntil(in.Until, time.Now().UTC())
	if err != nil {
		return nil, err
	}
	return c.steer("", "", func(ctx context.Context, d *rollout.Driver) error {
		return d.Freeze(ctx, rollout.FreezeRequest{Reason: in.Reason, Select: in.Select, Until: until})
	})
}

type unfreezeRequest struct {
	Select  string `json:"select,omitempty" jsonschema_description:"The selector of the freezes to lift. By default all are lifted"`
	Reason  string `json:"reason,omitempty"`
	Version string `json:"version,omitempty" jsonschema_description:"If given, the command is refused unless the status still has this version"`
}

func (c call) unfreeze(in unfreezeRequest) (*rollout.Status, error) {
	return c.steer("", in.Version, func(ctx context.Context, d *rollout.Driver) error { return d.Unfreeze(ctx, in.Select, in.Reason) })
}
