package main

import (
	"github.com/spf13/cobra"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// requestFlags adds the flags that plan and rollout share.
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
