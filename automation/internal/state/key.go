package state

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
)

// The fingerprint key is the key of the hashes with which the run record identifies secrets. Every machine that
// uses a backend must have the same one. Otherwise each would take every secret for changed, and ask for
// approvals where nothing changes. So a shared backend stores it as a secret output of keyStack, and each
// machine keeps a copy in its local folder.

const keyStack = "fluxfleet.key"

// keyFile returns the name of the local copy. Each shared backend has a name of its own.
func (b *Backend) keyFile() string {
	const name = "fingerprint-key"
	if !b.isShared() {
		return name
	}
	return fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(b.fleet.Name+" "+b.fleet.Backend)))
}

// FingerprintKey returns the fingerprint key, or nil if none has been created. It writes nothing.
func (b *Backend) FingerprintKey(ctx context.Context) ([]byte, error) {
	local, err := os.ReadFile(filepath.Join(b.localDir, b.keyFile()))
	if !errors.Is(err, fs.ErrNotExist) {
		return local, err
	}
	if !b.isShared() || !b.Exists() {
		return nil, nil
	}

	outputs, err := b.Engine().SecretOutputs(ctx, keyStack)
	switch {
	case errors.Is(err, engine.ErrNoStack):
		return nil, nil
	case errors.Is(err, engine.ErrPassphrase):
		return nil, fmt.Errorf("%w; set PULUMI_CONFIG_PASSPHRASE as it was when the fleet's stacks were made", err)
	case err != nil:
		return nil, fmt.Errorf("cannot read the stack %s: %w", keyStack, err)
	case outputs["key"] == nil:
		return nil, nil
	}
	var key string
	err = json.Unmarshal(outputs["key"], &key)
	return []byte(key), err
}

// EnsureFingerprintKey returns the fingerprint key, and creates it and its local copy if they are missing. Only
// the holder of the fleet lock may call it, one call at a time.
func (b *Backend) EnsureFingerprintKey(ctx context.Context, writer engine.Engine) ([]byte, error) {
	key, err := b.FingerprintKey(ctx)
	if err != nil {
		return nil, err
	}
	if key == nil {
		key = []byte(rand.Text())
		if err := b.shareKey(ctx, writer, key); err != nil {
			return nil, err
		}
	}
	return key, b.createLocalFile(ctx, b.keyFile(), key)
}

// shareKey stores a new key in the backend, if other machines may use that.
func (b *Backend) shareKey(ctx context.Context, writer engine.Engine, key []byte) error {
	if !b.isShared() {
		return nil
	}
	if err := b.Repair(keyStack); err != nil {
		return err
	}
	writer.PrecreateStack(ctx, keyStack)
	_, err := writer.Up(ctx, engine.Update{Stack: keyStack, Create: true, Program: func(program *pulumi.Context) error {
		program.Export("key", pulumi.ToSecret(string(key)))
		return nil
	}})
	return err
}
