// Package release downloads, verifies and caches the install manifests of a Flux release.
package release

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

const (
	// URLVariable is the environment variable that sets a mirror of Flux's releases page.
	URLVariable = "FLUXFLEET_RELEASES_URL"
	// MaxBytes limits the size of a download. A release is under 1 MiB.
	MaxBytes = 32 << 20
	// maxCacheBytes limits the cache of all releases.
	maxCacheBytes = 64 << 20

	defaultURL = "https://github.com/fluxcd/flux2/releases"
	bundleName = "manifests.tar.gz"
	timeout    = time.Minute
)

// ErrUnavailable is matched by the error for a failed download, which does not imply that the input is wrong.
var ErrUnavailable = errors.New("cannot fetch Flux")

// downloading makes the clusters of a fleet wait for one download, instead of each making its own.
var downloading sync.Mutex

type standInKey struct{}

// WithStandIn makes Bundle return the given bundle for any version, so that unit tests stay offline.
func WithStandIn(ctx context.Context, bundle []byte) context.Context {
	return context.WithValue(ctx, standInKey{}, bundle)
}

// Bundle returns the manifests.tar.gz of a version such as 2.9.5, checked against the release's
// checksum file. It keeps each version in the cache directory.
func Bundle(ctx context.Context, version string) ([]byte, error) {
	if bundle, ok := ctx.Value(standInKey{}).([]byte); ok {
		return bundle, nil
	}
	baseURL := strings.TrimRight(cmp.Or(os.Getenv(URLVariable), defaultURL), "/") + "/download/v" + version + "/"
	downloading.Lock()
	defer downloading.Unlock()
	// The key is the whole URL, so a download from one mirror is never used in place of another's.
	cache := scratch.Cache{Name: "releases", MaxBytes: maxCacheBytes}
	if bundle, found := cache.Get(baseURL); found {
		return bundle, nil
	}

	sumsName := "flux_" + version + "_checksums.txt"
	sums, err := download(ctx, baseURL+sumsName)
	if err != nil {
		return nil, unavailable(version, err)
	}
	bundle, err := download(ctx, baseURL+bundleName)
	if err != nil {
		return nil, unavailable(version, err)
	}
	if !checksumMatches(bundle, sums) {
		return nil, problem.Errorf("the checksum of Flux %s's %s does not match %s, so the download is corrupt or was modified; "+
			"try again, and check the mirror in %s if there is one", version, bundleName, sumsName, URLVariable)
	}
	cache.Put(baseURL, bundle)
	return bundle, nil
}

func unavailable(version string, cause error) error {
	return fmt.Errorf("%w %s: %w; check the version, or set %s to a mirror", ErrUnavailable, version, cause, URLVariable)
}

// Manifests reads prebuilt Flux manifests from a file or a URL.
func Manifests(ctx context.Context, location string) ([]byte, error) {
	if !IsURL(location) {
		text, err := textfile.Read(location, MaxBytes)
		return []byte(text), err
	}
	manifests, err := download(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("%w's manifests: %w; check the URL", ErrUnavailable, err)
	}
	return manifests, nil
}

// IsURL reports whether a location is an HTTP or HTTPS URL rather than a file path.
func IsURL(location string) bool {
	return strings.HasPrefix(location, "https://") || strings.HasPrefix(location, "http://")
}

func checksumMatches(bundle, sums []byte) bool {
	digest := fmt.Sprintf("%x", sha256.Sum256(bundle))
	for line := range strings.Lines(string(sums)) {
		if fields := strings.Fields(line); len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == bundleName {
			return strings.EqualFold(fields[0], digest)
		}
	}
	return false
}

// download returns the body at a URL. Errors leave out any password in it.
func download(ctx context.Context, address string) ([]byte, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("not a valid URL")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s returned %s", u.Redacted(), response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxBytes+1))
	if len(body) > MaxBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", u.Redacted(), MaxBytes>>20)
	}
	return body, err
}
