package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/cmd/fluxfleet/internal/statusview"
	"github.com/fluxfleet/fluxfleet/internal/plural"
)

func requestFlags(command *cobra.Command, r *rollout.Request) {
	flags := command.Flags()
	flags.StringVar(&r.Run, "run", "", "go on with the open run `ID`, and start no other")
	flags.StringToStringVar(&r.Revisions, "revision", nil, "roll out a given revision, as `SYNC=REV`: a commit, branch, tag or digest")
	flags.StringVar(&r.Select, "select", "", "update only the clusters that the label `SELECTOR` matches")
	flags.StringSliceVar(&r.Syncs, "sync", nil, "roll out only the sync `NAME`, independently of the other syncs' runs")
	flags.StringVar(&r.From, "from", "", "promote the revisions that `WAVE` has verified to the waves after it")
	flags.BoolVar(&r.KeepRevisions, "keep-revisions", false, "keep the current revisions, and change only values and settings")
	flags.BoolVar(&r.Hotfix, "hotfix", false, "let --select bypass earlier waves that have not verified the revision; needs --reason")
	flags.StringVar(&r.Reason, "reason", "", "the reason, which is saved in the run record")
	flags.BoolVar(&r.AllowRevert, "allow-revert", false, "allow a revision that was rolled back, is older than the running one, or lacks a hotfix")
	allowDeleteFlag(command, &r.AllowDelete)
	flags.BoolVar(&r.IgnoreWindows, "ignore-windows", false, "start clusters outside their waves' windows; needs --reason")
	flags.BoolVar(&r.TakeOver, "take-over", false, "take over clusters that another fluxfleet state manages")
}

func allowDeleteFlag(command *cobra.Command, into *[]string) {
	command.Flags().StringSliceVar(into, "allow-delete", nil, "let Flux prune `KIND/NAME`: a Namespace, CRD, PersistentVolumeClaim or one of its own controllers")
}

func (a *app) rolloutCommand() *cobra.Command {
	var request rollout.Request
	command := &cobra.Command{
		Use:   "rollout",
		Short: "Roll out the fleet file and the latest revisions, wave by wave",
		Long: `Advance an open run if one can go on, and otherwise start a newer one. A run:

  1. checks all input, reads the referenced stacks, and resolves each branch to a commit;
  2. builds that commit with each cluster's values, and stops if that would fail, or would prune a
     Namespace, CRD, PersistentVolumeClaim or Flux controller that --allow-delete does not name;
  3. for each cluster of a wave, installs or updates Flux, and writes the values and sources;
  4. waits until each cluster is healthy with that commit and those values, then soaks the wave and
     runs its gates;
  5. continues with the next wave, after an approval if it needs one, or stops if too many clusters failed.

A sync or kustomization that was removed from the file is deleted, but its workloads keep running.
The first interrupt lets the operations in progress finish, and a second one stops immediately.`,
		Example: `  fluxfleet rollout
  fluxfleet rollout --revision platform=v1.4.2
  fluxfleet rollout --sync shop
  fluxfleet rollout --select env=dev
  fluxfleet rollout --from dev`,
		Args: cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			return a.rollOut(cmd.Context(), driver, request)
		}),
	}
	requestFlags(command, &request)
	a.temporalFlag(command)
	command.Flags().BoolVar(&request.SkipChecks, "skip-checks", false, "skip the pre-checks, except the one for deletions; this is recorded")
	command.Flags().BoolVar(&request.NoWait, "no-wait", false, "exit with 3 when a soak begins, instead of waiting for it to end")
	return command
}

// rollOut advances a run until it ends or has to wait. On a terminal it asks for each approval.
func (a *app) rollOut(ctx context.Context, driver *rollout.Driver, request rollout.Request) error {
	advance := func() (*rollout.Status, error) { return driver.Rollout(ctx, request) }
	for {
		stopLiveView := a.followRun(ctx, driver)
		status, err := advance()
		stopLiveView()

		needsApproval := errors.Is(err, rollout.ErrWaiting) && status.Run.State == rollout.AwaitingApproval
		if needsApproval {
			a.showApproval(approvalOf(ctx, driver, *status.Run))
		}
		if !needsApproval || !a.isInteractive() {
			return a.printRun(status, err)
		}
		// The approver should see how the earlier waves went, with the failures that maxFailures tolerated.
		writeWaveSummary(a.stderr, a.failures.holdStatus(status))
		a.failures.print(a.stderr, "")
		if !a.confirm(ctx, "Approve wave "+status.Run.Wave+"?") {
			return a.printRun(status, err)
		}
		if err := driver.Approve(ctx, status.Run.ID, status.Run.Wave); err != nil {
			return err
		}
		advance = func() (*rollout.Status, error) { return driver.ContinueRun(ctx, status.Run.ID, request.NoWait) }
	}
}

// followRun shows the live view of the run that this command works on, once an event has named it.
func (a *app) followRun(ctx context.Context, driver *rollout.Driver) (stop func()) {
	return a.stderr.Follow(ctx, func(ctx context.Context) (*rollout.Status, error) {
		id, _ := a.ownRun.Load().(string)
		return driver.RunProgress(ctx, id)
	})
}

// showApproval lists, on standard error, the commits that an approval ships.
func (a *app) showApproval(approval *rollout.Approval) {
	table := tabwriter.NewWriter(a.stderr, 0, 0, 2, ' ', 0)
	statusview.WriteApproval(table, approval, time.Now())
	_ = table.Flush() // there is nowhere to report a failure to write to standard error
}

// writeWaveSummary writes a line for each wave that has passed, with the number of its healthy clusters.
func writeWaveSummary(w io.Writer, status *rollout.Status) {
	var waves []string
	total, healthy := map[string]int{}, map[string]int{}
	for _, c := range status.Clusters {
		if c.Wave == status.Run.Wave {
			break
		}
		if total[c.Wave] == 0 {
			waves = append(waves, c.Wave)
		}
		total[c.Wave]++
		if c.State == rollout.Healthy {
			healthy[c.Wave]++
		}
	}
	for _, wave := range waves {
		fmt.Fprintf(w, "Wave %s: %d of %s healthy.\n", wave, healthy[wave], plural.Count(total[wave], "cluster"))
	}
}

func (a *app) isInteractive() bool {
	file, isFile := a.stdin.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// confirm asks a yes-or-no question. An interrupt counts as no.
func (a *app) confirm(ctx context.Context, question string) bool {
	a.stderr.Prompt(question + " [y/N] ")
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

// printRun prints the status in which a run stopped, and returns the run's error. The table leaves the
// causes of failures to standard error.
func (a *app) printRun(status *rollout.Status, runErr error) error {
	if status == nil {
		return runErr
	}
	withoutCauses := a.failures.holdStatus(status)
	return a.printPartial(status, runErr, func(w io.Writer) { statusview.WriteStatus(w, withoutCauses) })
}
