package agentstate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
)

const (
	format          = 1
	largestDocument = 32 << 20
	mostConflicts   = 20
)

// Header begins each document.
type Header struct {
	Format int `json:"format"`
}

func (h *Header) header() *Header { return h }

// errConflict means that someone else wrote first.
var errConflict = errors.New("another replica keeps writing to it")

// file is a blob or a local file. One that does not exist has no data and no version.
type file interface {
	fmt.Stringer
	read(ctx context.Context) (data []byte, version string, err error)
	// write replaces a version whole, or fails with errConflict.
	write(ctx context.Context, data []byte, version string) error
}

// Document is a value that processes share. It is safe for concurrent use.
type Document[T any] struct {
	file   file
	header func(*T) *Header
	mu     sync.Mutex
}

// OpenState opens the state in a container's URL or a folder. It uses no network yet.
func OpenState(place string, identity azcore.TokenCredential) (*Document[State], error) {
	f, err := open(place, stateFile, identity)
	return &Document[State]{file: f, header: (*State).header}, err
}

// OpenPromotion is OpenState for what an environment tells later ones.
func OpenPromotion(place string, identity azcore.TokenCredential) (*Document[Promotion], error) {
	f, err := open(place, promotionFile, identity)
	return &Document[Promotion]{file: f, header: (*Promotion).header}, err
}

func open(place, name string, identity azcore.TokenCredential) (file, error) {
	if strings.Contains(place, "://") {
		return openBlob(place+"/"+name, identity)
	}
	return localFile{place, name}, nil
}

// Read returns the zero value if nothing has been written.
func (d *Document[T]) Read(ctx context.Context) (*T, error) {
	value, _, _, err := d.read(ctx)
	return value, err
}

func (d *Document[T]) read(ctx context.Context) (value *T, data []byte, version string, err error) {
	value = new(T)
	if data, version, err = d.file.read(ctx); err != nil {
		return nil, nil, "", fmt.Errorf("reading %s: %w", d.file, err)
	} else if version == "" {
		return value, nil, "", nil
	}
	switch err := json.Unmarshal(data, value); {
	case d.header(value).Format > format:
		return nil, nil, "", fmt.Errorf("%s was written by a newer agent, and is left as it is; upgrade this one", d.file)
	case err != nil || d.header(value).Format != format:
		return nil, nil, "", fmt.Errorf("%s cannot be read, and is left as it is; restore an earlier version, or remove it to start afresh", d.file)
	}
	return value, data, version, nil
}

// Update changes the latest value and returns the result. If change fails, nothing is written. It is called
// again when another process wrote meanwhile, and may then find its own work done: a write's answer can be lost.
func (d *Document[T]) Update(ctx context.Context, change func(*T) error) (*T, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for conflicts := 0; ; conflicts++ {
		value, old, version, err := d.read(ctx)
		if err != nil {
			return nil, err
		}
		if err := change(value); err != nil {
			return nil, err
		}
		d.header(value).Format = format
		data, err := json.Marshal(value)
		if err == nil && len(data) > largestDocument {
			err = errors.New("it would be larger than 32 MiB")
		} else if err == nil && !bytes.Equal(data, old) {
			err = d.file.write(ctx, data, version)
		}
		if err == nil {
			return value, nil
		} else if !errors.Is(err, errConflict) || conflicts == mostConflicts {
			return nil, fmt.Errorf("writing %s: %w", d.file, err)
		}
	}
}
