package position

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// description is what could be read of a release's description.
type description struct {
	frozen stacks.Cluster
	tree   pin.Tree
	// syncs have their defaults, and the credentials that could be read.
	syncs gitops.Syncs
	// redact masks the cluster's secrets.
	redact func(string) string
	// loadErr says why the record did not give the description, and resolveErr why its references were not read.
	loadErr, resolveErr error
}

// describe loads a release's description. The references in it are read under the context limited.
func (r Reader) describe(ctx, limited context.Context, clusterName string, release Release) description {
	d := description{redact: func(text string) string { return text }}
	d.frozen, d.tree, d.loadErr = release.Load(ctx)
	if d.loadErr != nil {
		return d
	}
	sources := r.Sources
	sources.AllowMissingSecrets = true
	resolved, err := d.frozen.ResolveAccess(limited, clusterName, sources)
	if err != nil { // a public repository can still be read
		d.syncs = d.frozen.Syncs.WithDefaults("")
		d.resolveErr = err
		return d
	}
	d.syncs = resolved.Syncs()
	d.redact = resolved.Redact
	return d
}

// source is one cluster's way to read a repository.
type source struct {
	// url is normalised, and may contain a secret. It is empty if err is set.
	url string
	// sync has the credentials for that URL. It is zero for a repository that no sync of the cluster has.
	sync        gitops.Sync
	description *description
	// err says why the URL is not known.
	err error
}

// sourceOf returns the source of a sync's revision.
func (d *description) sourceOf(syncName string, revision desired.Revision) source {
	sync := d.syncs[syncName]
	url := URLOf(sync)
	var err error
	switch {
	case d.loadErr != nil:
		err = fmt.Errorf("cannot read the cluster's description from the run record: %w", d.loadErr)
	case url == "":
		err = errors.Join(errors.New("the URL of the source cannot be read on this machine; supply the secret that holds it"), d.resolveErr)
	case revision.Source != "" && revision.Source != pin.SourceAt(url):
		err = errors.New("the secret that holds the source's URL has changed since this revision was chosen; roll out again")
	default:
		return source{url: url, sync: sync, description: d}
	}
	return source{description: d, err: err}
}

// sourceOfPin returns the source of a nested Git repository. It has credentials only if a sync has the same URL.
func (d *description) sourceOfPin(pinned desired.Pin) source {
	for _, name := range sortedKeys(d.syncs) {
		sync := d.syncs[name]
		url := URLOf(sync)
		isSame := url == pinned.URL || pinned.URL == "" && pin.SourceAt(url) == pinned.Source
		if sync.Git != nil && url != "" && isSame {
			return source{url: url, sync: sync, description: d}
		}
	}
	url, err := address.Git(pinned.URL)
	if err != nil {
		return source{description: d, err: errors.New("the run record does not have the URL of this repository; the next run records it")}
	}
	return source{url: url, description: d}
}

// shownURL returns the URL without secrets.
func (s source) shownURL() string { return line(s.description.redact(s.url)) }

// URLOf returns the normalised URL of a Git or OCI sync. It is empty for any other, and if it was not read.
func URLOf(sync gitops.Sync) string {
	url := ""
	switch {
	case sync.Git != nil:
		url, _ = address.Git(literal(sync.Git.URL))
	case sync.OCI != nil:
		url, _ = address.OCI(literal(sync.OCI.URL))
	}
	return url
}

// literal returns the value of an input, or "" for a reference that was not read.
func literal(in pulumi.StringInput) string {
	value, _ := in.(pulumi.String)
	return string(value)
}

// follows says what a sync takes its revisions from, as in "branch main". It is empty for a fixed commit or digest.
func follows(sync gitops.Sync) string {
	switch g, o := sync.Git, sync.OCI; {
	case g != nil && g.Branch != "":
		return "branch " + g.Branch
	case g != nil && g.SemVer != "":
		return "range " + g.SemVer
	case g != nil && g.Tag != "":
		return "tag " + g.Tag
	case o != nil && o.SemVer != "":
		return "range " + o.SemVer
	case o != nil && o.Tag != "":
		return "tag " + o.Tag
	case sync.Bucket != nil, sync.AzureBlob != nil:
		return "bucket"
	default:
		return ""
	}
}
