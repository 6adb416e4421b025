package ocisource

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/fluxcd/pkg/tar"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// The limits of an artifact's layer.
const (
	// MaxBytes limits both the size of the download and the total size of the unpacked files.
	MaxBytes = 2 << 30
	// MaxEntries limits the number of files and folders.
	MaxEntries = 500_000
)

var (
	// ErrTooLarge is matched by the error for an artifact that is over a limit.
	ErrTooLarge = errors.New("the artifact is too large")
	// ErrNoLayer means that an artifact lacks the layer that was asked for.
	ErrNoLayer = errors.New("the artifact has no layer of the selected media type")
)

// Pull unpacks a layer of an artifact into a folder. After an error the folder may hold some of the files.
func (r Repository) Pull(ctx context.Context, digest, mediaType, dir string) error {
	return r.ReadLayer(ctx, digest, mediaType, func(archive io.Reader) error { return unpack(archive, dir, MaxEntries, MaxBytes) })
}

// ReadLayer calls read with an artifact's first layer of a media type or, if that is empty, with its first layer.
func (r Repository) ReadLayer(ctx context.Context, digest, mediaType string, read func(io.Reader) error) error {
	return r.withRegistry(ctx, func(repository name.Repository, options []remote.Option) error {
		artifact, err := remote.Image(repository.Digest(digest), options...)
		if err != nil {
			return err
		}
		layers, err := artifact.Layers()
		if err != nil {
			return err
		}
		selected := slices.IndexFunc(layers, func(layer v1.Layer) bool {
			own, err := layer.MediaType()
			return mediaType == "" || err == nil && string(own) == mediaType
		})
		if selected < 0 {
			return ErrNoLayer
		}
		archive, err := layers[selected].Compressed()
		if err != nil {
			return err
		}
		defer archive.Close()
		return read(archive)
	})
}

func unpack(archive io.Reader, dir string, maxEntries int, maxBytes int64) error {
	b := &budget{archive: archive, entries: maxEntries, downloaded: maxBytes, unpacked: maxBytes}
	err := tar.Untar(b, dir, tar.WithSkipSymlinks(), tar.WithMaxUntarSize(tar.UnlimitedUntarSize), tar.WithFilter(b.countAndSkip))
	if b.isExceeded() {
		return fmt.Errorf("%w: it is over the limit of %d files and folders or %d MiB; push only the manifests, with `flux push artifact --path` or --ignore-paths",
			ErrTooLarge, maxEntries, maxBytes>>20)
	}
	return err
}

// budget tracks how much of each limit remains. Untar does not count entries, and its filter cannot return an
// error. So the budget also wraps the archive's reader, and fails the next read once a limit is exceeded.
type budget struct {
	archive              io.Reader
	entries              int
	downloaded, unpacked int64
}

func (b *budget) isExceeded() bool { return b.entries < 0 || b.downloaded < 0 || b.unpacked < 0 }

func (b *budget) Read(p []byte) (int, error) {
	if b.isExceeded() {
		return 0, ErrTooLarge
	}
	n, err := b.archive.Read(p)
	b.downloaded -= int64(n)
	return n, err
}

// countAndSkip is Untar's filter. It counts an entry before it is written, and skips it if a limit is exceeded.
func (b *budget) countAndSkip(_ string, entry os.FileInfo) bool {
	if !b.isExceeded() {
		b.entries--
		b.unpacked -= max(entry.Size(), 0)
	}
	return b.isExceeded()
}
