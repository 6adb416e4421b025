package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io/fs"
)

// Pack builds a manifests.tar.gz from the given files. Tests use it to make a stand-in for a Flux release.
func Pack(files fs.FS) ([]byte, error) {
	var bundle bytes.Buffer
	compressed := gzip.NewWriter(&bundle)
	archive := tar.NewWriter(compressed)
	if err := archive.AddFS(files); err != nil {
		return nil, err
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	if err := compressed.Close(); err != nil {
		return nil, err
	}
	return bundle.Bytes(), nil
}
