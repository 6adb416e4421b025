package diff

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/folder"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/sops"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/substitute"
	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Limits on the text of the manifests in an objectCache. Parsed, they take about ten times as much.
const (
	maxParsedBytes = 64 << 20
	maxFilledBytes = 8 << 20
)

// objectCache parses each manifest once for all clusters and revisions, and fills it in once for each combination of the values
// that it reads. It keeps no result of substituting a secret. It is safe for concurrent use.
type objectCache struct {
	builds memo.Cache[parsedBuild]
	parsed memo.Cache[*parsedManifest]
	filled memo.Cache[*filledManifest]
}

func newObjectCache() *objectCache {
	return &objectCache{
		builds: memo.Cache[parsedBuild]{MaxSize: maxParsedBytes, SizeOf: func(b parsedBuild) int { return b.bytes }},
		parsed: memo.Cache[*parsedManifest]{MaxSize: maxParsedBytes, SizeOf: func(p *parsedManifest) int { return p.asWritten.bytes }},
		filled: memo.Cache[*filledManifest]{MaxSize: maxFilledBytes, SizeOf: func(f *filledManifest) int { return f.bytes }},
	}
}

type parsedBuild struct {
	// source keeps the address that is the key in use.
	source []folder.Manifest
	parsed []*parsedManifest
	bytes  int
}

type parsedManifest struct {
	template *substitute.Template
	// asWritten is the result without substitution.
	asWritten *filledManifest
}

// filledManifest is a manifest after substitution.
type filledManifest struct {
	built    object.Built
	problems []substitute.Problem
	// isOrdinary says that it is an object with nothing encrypted in it, and none of Flux's or kustomize's. The rest of
	// the build has little to do for it, and changes nothing in it.
	isOrdinary bool
	// ref is set if it is ordinary.
	ref   object.Ref
	bytes int
}

func applyValues(t *substitute.Template, bytes int, values *substitute.Values, uses *redact.Uses) *filledManifest {
	built, problems := values.Apply(t, uses)
	filled := &filledManifest{built: built, problems: slices.Clip(problems), bytes: bytes}
	if o := built.Manifest; o != nil && !object.Is(o, o.GetKind()) && o.GetKind() != "Kustomization" && !sops.Touches(o) {
		filled.isOrdinary = true
		filled.ref = object.RefOf(o)
	}
	return filled
}

// parseAll returns the manifests of a build, parsed.
func (c *objectCache) parseAll(manifests []folder.Manifest) []*parsedManifest {
	all, _ := c.builds.Get(fmt.Sprintf("%p %d", manifests, len(manifests)), func() (parsedBuild, error) {
		all := parsedBuild{source: manifests, parsed: make([]*parsedManifest, len(manifests))}
		await.Each(manifests, runtime.GOMAXPROCS(0), func(n int, manifest folder.Manifest) { all.parsed[n] = c.parse(manifest.YAML) })
		for _, manifest := range manifests {
			all.bytes += len(manifest.YAML)
		}
		return all, nil
	})
	return all.parsed
}

func (c *objectCache) parse(text string) *parsedManifest {
	parsed, _ := c.parsed.Get(text, func() (*parsedManifest, error) {
		template := substitute.Parse(text)
		return &parsedManifest{template: template, asWritten: applyValues(template, len(text), new(substitute.Values), new(redact.Uses))}, nil
	})
	return parsed
}

// fill returns a manifest with a Kustomization's values, and adds to uses where it uses secrets. The Manifest of an ordinary
// object is shared, and nobody may change it. Any other is the caller's own, and so are the masks.
func (c *objectCache) fill(parsed *parsedManifest, values *substitute.Values, uses *redact.Uses) filledManifest {
	shared := parsed.asWritten
	if values.Changes(parsed.template) {
		key, canShare := values.Key(parsed.template)
		if !canShare {
			return *applyValues(parsed.template, shared.bytes, values, uses)
		}
		shared, _ = c.filled.Get(key, func() (*filledManifest, error) {
			return applyValues(parsed.template, parsed.asWritten.bytes+len(key), values, uses), nil
		})
	}
	own := *shared
	if own.built.Manifest != nil && !own.isOrdinary {
		own.built.Manifest = own.built.DeepCopy()
	}
	return own
}
