package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/cmd/fluxfleet/internal/progress"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// failureLog makes the cause of each failure print once, on standard error. The library reports a cause
// three times: in an event, in the status and in the run's error. The log holds it back from the first
// two, and prints it itself only if the error does not, as when maxFailures tolerates the failure.
//
// The zero value is ready for use, and it is safe for concurrent use.
type failureLog struct {
	mu sync.Mutex
	// failures are in the order in which they were reported.
	failures []*heldFailure
	// waveEvents were printed as they happened. One of them may be the cause of a gate's failure.
	waveEvents []rollout.Event
}

type heldFailure struct {
	wave, cluster, cause string
	// text is what to print for the cause. It differs if a progress line has already given part of it.
	text    string
	printed bool
}

// seeAbove replaces a cause that has already been printed.
const seeAbove = "see above"

// showEvent passes an event to the printer, and holds back the cause if a cluster has failed.
func (l *failureLog) showEvent(printer *progress.Printer, e rollout.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if progress.IsFailure(e.State) {
		text := printer.Failure(e)
		l.add(e.Wave, e.Cluster, e.Message, text)
		return
	}
	if e.Wave != "" && e.Cluster == "" {
		l.waveEvents = append(l.waveEvents, e)
	}
	printer.Event(e)
}

// holdStatus returns a copy of a run's status without the messages of its failed clusters.
func (l *failureLog) holdStatus(status *rollout.Status) *rollout.Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	clusters := slices.Clone(status.Clusters)
	for i, c := range clusters {
		if progress.IsFailure(c.State) {
			l.add(c.Wave, c.Name, c.Message, c.Message)
			clusters[i].Message = ""
		}
	}
	return &rollout.Status{Run: status.Run, Clusters: clusters}
}

func (l *failureLog) add(wave, cluster, cause, text string) {
	cause = redact.Printable(cause)
	isHeld := slices.ContainsFunc(l.failures, func(f *heldFailure) bool { return f.cluster == cluster && f.cause == cause })
	if cause != "" && !isHeld {
		l.failures = append(l.failures, &heldFailure{wave: wave, cluster: cluster, cause: cause, text: redact.Printable(text)})
	}
}

// print writes the causes that were held back and are not part of finalMessage. It then writes
// finalMessage, if there is one, without the causes that have already been printed.
func (l *failureLog) print(w io.Writer, finalMessage string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	message := redact.Printable(finalMessage)
	for _, failure := range l.failures {
		// An automatic rollback can fail in the same way as its run, so one error may repeat a cause.
		message = failure.mention().ReplaceAllStringFunc(message, func(line string) string {
			subject := strings.TrimSuffix(line, failure.cause)
			if failure.printed {
				return subject + seeAbove
			}
			failure.printed = true
			return subject + failure.text
		})
		if !failure.printed {
			fmt.Fprintf(w, "cluster %s of wave %s: %s\n", failure.cluster, failure.wave, failure.text)
			failure.printed = true
		}
	}
	if message == "" {
		return
	}
	message += "\n"
	for _, e := range l.waveEvents {
		message = strings.ReplaceAll(message, "\n"+redact.Printable(e.Message)+"\n", "\nwave "+e.Wave+": "+seeAbove+"\n")
	}
	fmt.Fprint(w, message)
}

// mention matches a line that names the cluster and ends with the cause.
func (f *heldFailure) mention() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(?:.* )?` + regexp.QuoteMeta(f.cluster) + `[ :].*` + regexp.QuoteMeta(f.cause) + `$`)
}
