package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func requestFlags(command *cobra.Command, r *rollout.Request) {
	flags := command.Flags()
	flags.StringToStringVar(&r.Revisions, "revision", nil, "roll `SYNC=REV` out: a commit, branch, tag or digest")
	flags.StringVar(&r.Select, "select", "", "take only the clusters that the label `SELECTOR` matches")
	flags.StringSliceVar(&r.Syncs, "sync", nil, "move only the revision of the sync `NAME`")
	flags.StringVar(&r.From, "from", "", "take what `WAVE` verified to the waves after it")
	flags.BoolVar(&r.KeepRevisions, "keep-revisions", false, "move no revision, and so change only values and settings")
	flags.BoolVar(&r.Hotfix, "hotfix", false, "let --select pass over waves that have not verified the revision; needs --reason")
	flags.StringVar(&r.Reason, "reason", "", "say why, for the record")
	flags.BoolVar(&r.AllowRevert, "allow-revert", false, "allow a revision that was rolled back, is older than the one that runs, or lacks a hotfix")
	allowDeleteFlag(command, &r.AllowDelete)
	flags.BoolVar(&r.TakeOver, "take-over", false, "take clusters over from another state")
}

func allowDeleteFlag(command *cobra.Command, into *[]string) {
	command.Flags().StringSliceVar(into, "allow-delete", nil, "let Flux prune `KIND/NAME`: a Namespace, CRD, PersistentVolumeClaim or one of its own controllers")
}

func (a *app) rolloutCommand() *cobra.Command {
	var request rollout.Request
	command := &cobra.Command{
		Use:   "rollout",
		Short: "Roll the fleet file and its sources out, wave by wave",
		Long: `Start a run, or go on with the unfinished one. A run:

  1. checks all input, reads the referenced stacks, and resolves each branch to a commit;
  2. builds that commit with each cluster's values, and stops if that would fail, or would prune a
     Namespace, CRD, PersistentVolumeClaim or Flux controller that --allow-delete does not name;
  3. for each cluster of a wave, installs or updates Flux, and writes the values and sources;
  4. waits until Flux runs that commit and those values healthily, then for the soak and the gates;
  5. goes on to the next wave, after an approval if it needs one, or stops if too many clusters failed.

A sync or kustomization that has left the file is removed, and its workloads stay.
One interrupt lets the operations in flight finish, and a second stops at once.`,
		Example: `  fluxfleet rollout
  fluxfleet rollout --revision platform=v1.4.2
  fluxfleet rollout --select env=dev
  fluxfleet rollout --from dev`,
		Args: cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			return a.rollOut(cmd.Context(), driver, request)
		}),
	}
	requestFlags(command, &request)
	a.temporalFlag(command)
	command.Flags().BoolVar(&request.SkipChecks, "skip-checks", false, "leave the pre-checks out, except the one for deletions; this is recorded")
	command.Flags().BoolVar(&request.NoWait, "no-wait", false, "exit with 3 at a soak, and do not wait for its end")
	return command
}

// rollOut advances a run until it ends or has to wait. On a terminal it asks for each approval.
func (a *app) rollOut(ctx context.Context, driver *rollout.Driver, request rollout.Request) error {
	for {
		stopLiveView := a.stderr.Follow(ctx, driver.Progress)
		status, err := driver.Rollout(ctx, request)
		stopLiveView()

		needsApproval := errors.Is(err, rollout.ErrWaiting) && status.Run.State == rollout.AwaitingApproval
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
	}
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
		fmt.Fprintf(w, "Wave %s: %d of %s healthy.\n", wave, healthy[wave], count(total[wave], "cluster"))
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
	return a.printPartial(status, runErr, func(w io.Writer) { writeStatus(w, withoutCauses) })
}

func (a *app) rollbackCommand() *cobra.Command {
	var request rollout.RollbackRequest
	command := &cobra.Command{
		Use:   "rollback",
		Short: "Return the clusters that the latest change reached to the release before it",
		Long: `Return each cluster that the latest change reached to the revisions, settings and values that it had
just before. A rollback:

  1. checks that those revisions can still be fetched, and that no PersistentVolumeClaim would be deleted;
  2. says what it will and will not restore: controllers, rights and secrets stay as they are;
  3. ends an unfinished run, and restores the last wave first, with no approval, soak or gate.`,
		Example: "  fluxfleet rollback\n  fluxfleet rollback --allow-delete PersistentVolumeClaim/shop/cache",
		Args:    cobra.NoArgs,
		RunE: a.withDriver(func(cmd *cobra.Command, driver *rollout.Driver, _ []string) error {
			stopLiveView := a.stderr.Follow(cmd.Context(), driver.Progress)
			status, err := driver.RollbackWith(cmd.Context(), request)
			stopLiveView()
			return a.printRun(status, err)
		}),
	}
	allowDeleteFlag(command, &request.AllowDelete)
	command.Flags().BoolVar(&request.SkipChecks, "skip-checks", false, "go ahead even if this machine cannot download or build the earlier revision; this is recorded")
	a.temporalFlag(command)
	return command
}
