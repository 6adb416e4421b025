// Package health tells whether a cluster runs a given revision and its values, and runs them well.
// That Pulumi succeeded says nothing about it.
package health

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Want is what a cluster should run.
type Want struct {
	// Namespace is Flux's.
	Namespace string
	// Controllers are the Deployments there that are ours to check.
	Controllers []string
	// Syncs have their defaults spelt out.
	Syncs gitops.Syncs
	// Revisions are commits or digests, by sync. A sync without one may be at any.
	Revisions map[string]string

	// Active lets the gate ask Flux to reconcile. Otherwise it only reads.
	Active bool
	// NewValues says that the values may have changed since the cluster was last verified.
	NewValues bool
	// Holding says that the caller knows of a hold, and wants the cause behind it.
	Holding bool
}

// Verdict is the result of one look at a cluster.
type Verdict int

const (
	// Unknown means that the cluster could not be asked.
	Unknown Verdict = iota
	// Progressing means not healthy yet.
	Progressing
	// Unhealthy means that waiting will not help.
	Unhealthy
	// Healthy means that the wanted revision and values are applied, and all of it is ready.
	Healthy
)

// Report is a verdict with its deepest cause.
type Report struct {
	Verdict Verdict
	// Message names the object and its trouble, in our words.
	Message string
	// Summary is Message without the names of objects that come from Git, which may hold secrets.
	Summary string
	// Detail is what the cluster said. It may hold secrets.
	Detail string
	// Damaged says that one of our own objects is missing, or was changed by hand.
	Damaged bool
	// Held names the syncs that are on hold.
	Held []string
	// Revisions are what the sources hold, by sync.
	Revisions map[string]string
}

func (r Report) String() string {
	if r.Detail == "" {
		return r.Message
	}
	return r.Message + ": " + r.Detail
}

// Check checks the health of a cluster once.
type Check func(ctx context.Context) Report

const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 3 * time.Second
	worthTelling  = 2 * time.Second
)

// Await looks until the cluster is healthy, or cannot become so, or the time is up. A report of
// Progressing then stands for a timeout. It tells lingers, if that is set, of each cause that does.
func Await(ctx context.Context, look Check, timeout time.Duration, lingers func(Report)) Report {
	start := time.Now()
	var last Report
	var since time.Time
	told := map[string]bool{}
	for {
		report := look(ctx)
		if report.Message != last.Message {
			since = time.Now()
		}
		// One look is several reads, so a failure must show twice.
		confirmed := report.Verdict == Unhealthy && last.Verdict == Unhealthy && report.Message == last.Message
		waited := time.Since(start)
		if report.Verdict == Healthy || confirmed || waited >= timeout {
			return report
		}
		if lingers != nil && !told[report.Message] && time.Since(since) >= worthTelling {
			told[report.Message] = true
			lingers(report)
		}
		last = report
		select {
		case <-ctx.Done():
			return Report{Message: fmt.Sprint(context.Cause(ctx))}
		case <-time.After(min(max(waited/20, shortestPause), longestPause)):
		}
	}
}

// HashOf returns the commit or digest in a revision as Flux writes it: main@sha1:X, sha1:X,
// v1@sha256:X or, long ago, main/X.
func HashOf(revision string) string {
	revision = revision[strings.LastIndexAny(revision, "@/")+1:]
	return strings.TrimPrefix(revision, "sha1:")
}

// Short abbreviates a commit or digest.
func Short(hash string) string {
	_, digits, isDigest := strings.Cut(hash, ":")
	if !isDigest {
		digits = hash
	}
	return fmt.Sprintf("%.8s", digits)
}

// OnHold describes a Kustomization or a sync that a rollout has left suspended.
const OnHold = "is on hold for a write that has not finished; the next rollout or rollback lifts the hold"

// IsSuspendedByUs reports whether an object's labels show a hold, or the suspension of its cluster.
func IsSuspendedByUs(labels map[string]string) bool {
	return labels[fluxapi.HeldLabel] != "" || labels[fluxapi.SuspendedLabel] != ""
}
