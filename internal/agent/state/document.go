package state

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
	maxDocumentSize = 32 << 20
	maxConflicts    = 20
)

// Header holds the format version that every document starts with.
type Header struct {
	Format int `json:"format"`
}

func (h *Header) header() *Header { return h }

// errConflict means that another process changed the document after it was read.
var errConflict = errors.New("another replica keeps writing to it")

// file is a blob or a local file. One that does not exist has no data and no version.
type file interface {
	fmt.Stringer
	read(ctx context.Context) (data []byte, version string, err error)
	// write replaces the file if it still has the given version, and otherwise returns errConflict.
	write(ctx context.Context, data []byte, version string) error
}

// Document is a JSON value that several processes share. It is safe for concurrent use.
type Document[T any] struct {
	file   file
	header func(*T) *Header
	mu     sync.Mutex
}

// OpenState opens the state in a blob container's URL or a local folder. It makes no network request.
func OpenState(location string, identity azcore.TokenCredential) (*Document[State], error) {
	f, err := open(location, stateFile, identity)
	return &Document[State]{file: f, header: (*State).header}, err
}

// OpenPromotion is like OpenState, for the record that an environment publishes for later ones.
func OpenPromotion(location string, identity azcore.TokenCredential) (*Document[Promotion], error) {
	f, err := open(location, promotionFile, identity)
	return &Document[Promotion]{file: f, header: (*Promotion).header}, err
}

func open(location, name string, identity azcore.TokenCredential) (file, error) {
	if strings.Contains(location, "://") {
		return openBlob(location+"/"+name, identity)
	}
	return localFile{location, name}, nil
}

// Read returns the stored value, or the zero value if nothing has been written.
func (d *Document[T]) Read(ctx context.Context) (*T, error) {
	value, _, _, err := d.read(ctx)
	return value, err
}

func (d *Document[T]) read(ctx context.Context) (value *T, data []byte, version string, err error) {
	data, version, err = d.file.read(ctx)
	if err != nil {
		return nil, nil, "", fmt.Errorf("reading %s: %w", d.file, err)
	}
	value = new(T)
	if version == "" {
		return value, nil, "", nil
	}
	err = json.Unmarshal(data, value)
	switch {
	case d.header(value).Format > format:
		return nil, nil, "", fmt.Errorf("%s was written by a newer agent, and is left unchanged; upgrade this agent", d.file)
	case err != nil || d.header(value).Format != format:
		return nil, nil, "", fmt.Errorf("%s cannot be read, and is left unchanged; restore an earlier version, or delete it to start with an empty one", d.file)
	}
	return value, data, version, nil
}

// Update applies a change to the latest value and returns the result. If change fails, nothing is written.
// After a conflicting write, change is called again on the new value. It must be idempotent: when the response
// to a write is lost, the new value already contains the change.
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
		err = d.writeIfChanged(ctx, value, old, version)
		if err == nil {
			return value, nil
		}
		if !errors.Is(err, errConflict) || conflicts == maxConflicts {
			return nil, fmt.Errorf("writing %s: %w", d.file, err)
		}
	}
}

func (d *Document[T]) writeIfChanged(ctx context.Context, value *T, old []byte, version string) error {
	d.header(value).Format = format
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if len(data) > maxDocumentSize {
		return errors.New("it would be larger than 32 MiB")
	}
	if bytes.Equal(data, old) {
		return nil
	}
	return d.file.write(ctx, data, version)
}
