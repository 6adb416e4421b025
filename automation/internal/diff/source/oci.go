package source

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/ocisource"
)

const (
	// ChartMediaType is that of the layer with a Helm chart.
	ChartMediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// copyOperation makes a layer the artifact as it is, without the ignore rules.
	copyOperation = "copy"
)

type ociSpec struct {
	URL, Ignore   string
	Ref           struct{ Digest, SemVer, SemverFilter, Tag string }
	LayerSelector struct{ MediaType, Operation string }
}

// Layer is one layer of an artifact in a registry.
type Layer struct {
	Registry Registry
	// Digest is the artifact's. MediaType is empty for its first layer.
	Digest, MediaType string
	// Tag is the one that led to the artifact, if any did.
	Tag string
}

// Layer returns the layer that an OCIRepository selects.
func (r Reader) Layer(ctx context.Context, source object.Built) (Layer, error) {
	spec := object.Spec[ociSpec](source.Manifest)
	registry, err := r.Registry(ctx, source, spec.URL)
	if err != nil {
		return Layer{}, err
	}
	layer := Layer{Registry: registry, MediaType: spec.LayerSelector.MediaType}
	layer.Digest = cmp.Or(r.fetchedRevision(ctx, source), spec.Ref.Digest)
	if layer.Digest != "" {
		return layer, nil
	}
	layer.Tag = cmp.Or(spec.Ref.Tag, "latest")
	if spec.Ref.SemVer != "" {
		layer.Tag, err = registry.HighestTag(ctx, spec.Ref.SemVer, spec.Ref.SemverFilter, layer.MediaType == ChartMediaType)
		if err != nil {
			return Layer{}, err
		}
	}
	layer.Digest, err = registry.DigestOf(ctx, layer.Tag)
	return layer, err
}

// HighestTag returns the highest tag in a range, among those that match a regular expression. The tag of a chart
// has an underscore where its version has a plus sign.
func (r Registry) HighestTag(ctx context.Context, within, filter string, isChart bool) (string, error) {
	matcher, err := regexp.Compile(filter)
	if err != nil {
		return "", Defectf("semverFilter is not a regular expression: %v", err)
	}
	tags, err := r.store.tags.Get(Key(r.Repository), func() ([]string, error) {
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		return r.Tags(ctx)
	})
	if err != nil {
		return "", r.Explain(err, r.URL)
	}
	versions := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !matcher.MatchString(tag) })
	for i := 0; isChart && i < len(versions); i++ {
		versions[i] = strings.ReplaceAll(versions[i], "_", "+")
	}
	highest, err := Highest(versions, within)
	if err == nil && highest == "" {
		return "", Defectf("%s has no version in the range %s; publish one, or correct the range", r.URL, within)
	}
	return strings.ReplaceAll(highest, "+", "_"), err
}

// DigestOf returns the digest that a tag points at.
func (r Registry) DigestOf(ctx context.Context, tag string) (string, error) {
	digest, err := r.store.digests.Get(Key(r.Repository, tag), func() (string, error) {
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		return r.Digest(ctx, tag)
	})
	return digest, r.Explain(err, r.URL+":"+tag)
}

// Explain turns the error of a request for something into a Defect or an Unreadable.
func (r Registry) Explain(err error, requested string) error {
	switch {
	case errors.Is(err, ocisource.ErrNotFound) && !r.partial:
		return Defectf("the registry has no %s; publish it, or correct the name or the version", requested)
	case errors.Is(err, ocisource.ErrNoLayer):
		return Defectf("%v; correct spec.layerSelector", err)
	default:
		return unreadable(err)
	}
}

func (r Reader) ociArtifact(ctx context.Context, ref object.Ref) (Artifact, error) {
	source, err := r.Find(ctx, ref)
	if err != nil {
		return Artifact{}, err
	}
	layer, err := r.Layer(ctx, source)
	if err != nil {
		return Artifact{}, err
	}
	spec := object.Spec[ociSpec](source.Manifest)
	plan := treePlan{Ignore: spec.Ignore, Unfiltered: spec.LayerSelector.Operation == copyOperation}
	plan.Download, err = r.Store.downloads.Get(Key(layer.Registry.Repository, layer.Digest, layer.MediaType), func() (string, error) {
		dir, err := r.Store.newDir()
		if err != nil {
			return "", err
		}
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		err = layer.Registry.Pull(ctx, layer.Digest, layer.MediaType, dir)
		return dir, layer.Registry.Explain(err, layer.Registry.URL+"@"+layer.Digest)
	})
	if err != nil {
		return Artifact{}, err
	}
	made, err := r.Store.makeTree(plan)
	artifact := Artifact{Dir: made.dir, Revision: hexOf(layer.Digest), label: ref.String(), Warnings: r.warningsFor(ctx, source)}
	if spec.Ref.Digest == "" {
		artifact.Follows = []string{ref.String() + " after " + health.Short(layer.Digest)}
	}
	return artifact, err
}
