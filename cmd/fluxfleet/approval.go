package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/cmd/fluxfleet/internal/statusview"
	"github.com/fluxfleet/fluxfleet/internal/plural"
)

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

// approvalOf returns what a run's approval would ship. It is nil if the run awaits none, or has just moved on.
func approvalOf(ctx context.Context, driver *rollout.Driver, run rollout.Run) *rollout.Approval {
	if run.State != rollout.AwaitingApproval {
		return nil
	}
	approval, _ := driver.Commits(ctx, run.ID, run.Wave)
	return approval
}
