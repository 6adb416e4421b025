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
	failures []clusterFailure
	printed  map[clusterFailure]bool
	// waveEvents were printed as they happened. One of them may be the cause of a gate's failure.
	waveEvents []rollout.Event
}

type clusterFailure struct{ wave, cluster, cause string }

// seeAbove replaces a cause that has already been printed.
const seeAbove = "see above"

// holdEvent returns the event to print, which for a failed cluster names only its state.
func (l *failureLog) holdEvent(e rollout.Event) rollout.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case progress.IsFailure(e.State):
		l.add(e.Wave, e.Cluster, e.Message)
		e.Message = string(e.State)
	case e.Wave != "" && e.Cluster == "":
		l.waveEvents = append(l.waveEvents, e)
	}
	return e
}

// holdStatus returns a copy of a run's status without the messages of its failed clusters.
func (l *failureLog) holdStatus(status *rollout.Status) *rollout.Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	clusters := slices.Clone(status.Clusters)
	for i, c := range clusters {
		if progress.IsFailure(c.State) {
			l.add(c.Wave, c.Name, c.Message)
			clusters[i].Message = ""
		}
	}
	return &rollout.Status{Run: status.Run, Clusters: clusters}
}

func (l *failureLog) add(wave, cluster, cause string) {
	failure := clusterFailure{wave, cluster, redact.Printable(cause)}
	if cause != "" && !slices.Contains(l.failures, failure) {
		l.failures = append(l.failures, failure)
	}
}

// print writes the causes that were held back and are not part of finalMessage. It then writes
// finalMessage, if there is one, without the causes that have already been printed.
func (l *failureLog) print(w io.Writer, finalMessage string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.printed == nil {
		l.printed = map[clusterFailure]bool{}
	}
	message := redact.Printable(finalMessage)
	for _, failure := range l.failures {
		// An automatic rollback can fail in the same way as its run, so one error may repeat a cause.
		message = failure.mention().ReplaceAllStringFunc(message, func(line string) string {
			if l.printed[failure] {
				return strings.TrimSuffix(line, failure.cause) + seeAbove
			}
			l.printed[failure] = true
			return line
		})
		if !l.printed[failure] {
			fmt.Fprintf(w, "cluster %s of wave %s: %s\n", failure.cluster, failure.wave, failure.cause)
			l.printed[failure] = true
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
func (f clusterFailure) mention() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(?:.* )?` + regexp.QuoteMeta(f.cluster) + `[ :].*` + regexp.QuoteMeta(f.cause) + `$`)
}
