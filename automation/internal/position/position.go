// Package position says where each wave is in the history of its sources, and which commits a run would ship. It
// only reads. What it cannot find out is not an error: the result has what the run record knows, and the reason.
//
// The results are public through the package rollout, so fields may be added, but a JSON name must never change.
// Every text in them is one line that is safe to print.
package position

import (
	"cmp"
	"context"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/redact"
	"github.com/fluxfleet/fluxfleet/stacks"
)

const (
	// DefaultTimeout is the default of Reader.Timeout.
	DefaultTimeout = 20 * time.Second
	// maxConcurrentReads limits how many descriptions, and how many repositories, are read at the same time.
	maxConcurrentReads = 16
	// maxTextLength limits, in characters, a name, a URL, a version or a reason.
	maxTextLength = 400
)

// Reader reads the history of sources. Each call of a method lists each repository at most once.
// It is safe for concurrent use.
type Reader struct {
	// Env holds the environment variables with the caller's cloud credentials.
	Env environ.Vars
	// Sources are where the references in descriptions are read. Secrets may be missing from them.
	Sources stacks.Sources
	// Timeout limits the time that one call waits for all Git hosts and registries. The default is DefaultTimeout.
	Timeout time.Duration
}

// Release is a cluster's release, with a way to get the parts that the run record stores separately.
type Release struct {
	desired.Release
	// Load returns its frozen description, and what is nested in it.
	Load func(context.Context) (stacks.Cluster, pin.Tree, error)
}

// Commit is a Git commit or an OCI artifact. Only its revision is always known.
type Commit struct {
	// Revision is the commit's hash or the artifact's digest.
	Revision string `json:"revision"`
	// Subject and Author are those of the commit, or come from the artifact's annotations.
	Subject string `json:"subject,omitempty"`
	Author  string `json:"author,omitempty"`
	// Time is when it was committed or built.
	Time time.Time `json:"time,omitzero"`
	// URL is the commit's page on its Git host. It is empty for an artifact, and if the repository's URL is secret.
	URL string `json:"url,omitempty"`
}

// CommitOf returns a commit as the run record or its source describes it.
func CommitOf(hash string, c desired.Commit) Commit {
	c = desired.NewCommit(c.Subject, c.Author, c.Time)
	return Commit{Revision: line(hash), Subject: c.Subject, Author: c.Author, Time: c.Time}
}

func (r Reader) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(r.Timeout, DefaultTimeout))
}

func line(text string) string { return redact.Line(text, maxTextLength) }
