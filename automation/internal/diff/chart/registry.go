package chart

import (
	"context"
	"io"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
)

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
