package chart

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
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
