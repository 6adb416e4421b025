package chart

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"github.com/Masterminds/semver/v3"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

func digestOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func fromArchive(archive []byte) (*Package, error) {
	load := func() (*helmchart.Chart, error) { return loader.LoadArchive(bytes.NewReader(archive)) }
	loaded, err := load()
	if err != nil {
		return nil, source.Defectf("Helm cannot load the chart: %v", err)
	}
	return newPackage(loaded, digestOf(archive), load), nil
}

// newPackage takes a chart, and the function that loads it again.
func newPackage(loaded *helmchart.Chart, digest string, load func() (*helmchart.Chart, error)) *Package {
	return &Package{Name: loaded.Name(), Version: loaded.Metadata.Version, Digest: digest, missing: missingDependencies(loaded), load: load}
}

// readAtMost reads a download. Flux's own limits can be raised, so one that is too large is not a Defect.
func readAtMost(from io.Reader, limit int64, what string) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(from, limit+1))
	if int64(len(content)) > limit {
		return nil, source.Unreadablef("%s is over the limit of %d MiB", what, limit>>20)
	}
	return content, err
}

// maxCachedBytes bounds the archives on disk.
const maxCachedBytes = 1 << 30

// cached returns an archive from the user's cache, or else downloads it. download also says whether the archive is
// certain to be the one that the key identifies.
func cached(key string, download func() (archive []byte, isVerified bool, err error)) (*Package, error) {
	cache := scratch.Cache{Name: "charts", MaxBytes: maxCachedBytes}
	if archive, isCached := cache.Get(key); isCached {
		return fromArchive(archive)
	}
	archive, isVerified, err := download()
	if err != nil {
		return nil, err
	}
	if isVerified {
		cache.Put(key, archive)
	}
	return fromArchive(archive)
}

// fromRegistry finds a version of the chart at an OCI URL.
func (f finder) fromRegistry(ctx context.Context, repository object.Built, url, wanted string) (*Package, error) {
	registry, err := f.sources.Registry(ctx, repository, url)
	if err != nil {
		return nil, err
	}
	version, err := versionInRegistry(ctx, registry, wanted)
	if err != nil {
		return nil, err
	}
	layer := source.Layer{Registry: registry, MediaType: pin.ChartMediaType, Tag: strings.ReplaceAll(version, "+", "_")}
	layer.Digest, err = registry.DigestOf(ctx, layer.Tag)
	if err != nil {
		return nil, err
	}
	return f.store.pull(ctx, layer)
}

// versionInRegistry resolves a version or a range. source-controller lists a chart's tags with Helm, which drops those
// that are not strict semantic versions, such as v1.2.3.
func versionInRegistry(ctx context.Context, registry source.Registry, wanted string) (string, error) {
	if pin.IsExact(wanted) {
		return wanted, nil
	}
	tag, err := registry.HighestTag(ctx, wanted, pin.ChartMediaType, func(tag string) bool {
		_, err := semver.StrictNewVersion(strings.ReplaceAll(tag, "_", "+"))
		return err == nil
	})
	return strings.ReplaceAll(tag, "_", "+"), err
}

func (s *Store) pull(ctx context.Context, layer source.Layer) (*Package, error) {
	ctx, cancel := context.WithTimeout(ctx, source.Timeout)
	defer cancel()
	return s.packages.Get(source.Key(layer.Registry.Repository, layer.Digest, layer.MediaType), func() (*Package, error) {
		return cached(source.Key("oci", layer.Digest, layer.MediaType), func() (archive []byte, _ bool, err error) {
			err = layer.Registry.ReadLayer(ctx, layer.Digest, layer.MediaType, func(from io.Reader) (err error) {
				archive, err = readAtMost(from, maxArchiveBytes, "the chart") // this also verifies the digest
				return err
			})
			return archive, true, layer.Registry.Explain(err, layer.Registry.URL+"@"+layer.Digest)
		})
	})
}
