package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// The fingerprint key is the key of the hashes with which the run record identifies secrets. Every machine that
// uses a backend must have the same one. Otherwise each would take every secret for changed, and ask for
// approvals where nothing changes. So a shared backend stores it as a secret output of keyStack, and each
// machine keeps a copy.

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
	if b.isShared() && !b.Exists() { // as when a volume is not mounted, which leaves this machine's copy of the key
		if err := b.checkStacksExist(ctx); err != nil {
			return nil, err
		}
	}
	local, err := b.keyCopy()
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return local, err
	case !b.isShared():
		return nil, b.checkStacksExist(ctx)
	case !b.Exists():
		return nil, nil
	}

	outputs, err := b.Engine().SecretOutputs(ctx, keyStack)
	switch {
	case errors.Is(err, engine.ErrNoStack):
		return nil, b.checkStacksExist(ctx)
	case errors.Is(err, engine.ErrPassphrase):
		return nil, fmt.Errorf("%w; set PULUMI_CONFIG_PASSPHRASE as it was when the fleet's stacks were made", err)
	case err != nil:
		return nil, fmt.Errorf("cannot read the stack %s: %w", keyStack, err)
	case outputs["key"] == nil:
		return nil, nil
	}
	var key string
	if err := json.Unmarshal(outputs["key"], &key); err != nil {
		return nil, err
	}
	if b.isService() {
		b.serviceKey.Store(new([]byte(key)))
	}
	return []byte(key), nil
}

// keyCopy returns this machine's copy of the key, or fs.ErrNotExist. A copy on disk is of no use with Pulumi Cloud,
// where the stacks that a process sees depend on who has signed in.
func (b *Backend) keyCopy() ([]byte, error) {
	if !b.isService() {
		return os.ReadFile(filepath.Join(b.localDir, b.keyFile()))
	}
	if key := b.serviceKey.Load(); key != nil {
		return *key, nil
	}
	return nil, fs.ErrNotExist
}

// checkStacksExist fails if the run record knows clusters whose stacks are not where the fleet file leads. That can
// happen when the record is not in the backend, and new stacks would then abandon the resources of the old ones.
func (b *Backend) checkStacksExist(ctx context.Context) error {
	if b.record == nil || b.holdsRecord() && b.fleet.Record == "" {
		return nil
	}
	known, err := Clusters(ctx, b.record)
	if err != nil || len(known) == 0 {
		return err
	}
	cluster := slices.Min(slices.Collect(maps.Keys(known)))
	for _, part := range Parts() {
		if !b.Exists() { // Pulumi would create the backend
			break
		}
		if _, err := b.Engine().PlainOutputs(ctx, StackName(cluster, part)); !errors.Is(err, engine.ErrNoStack) {
			return err
		}
	}
	var problems problem.List
	if b.isService() {
		problems.Add(problem.Path{"organization"}, "the cluster %s has been rolled out to, but its stacks are not in %s; "+
			"set organization to their owner, which `pulumi stack ls --all` shows, and sign in as one of its members",
			cluster, cmp.Or(b.fleet.Organization, "the default organization of the Pulumi user who is signed in"))
	} else {
		problems.Add(problem.Path{"backend"}, "the cluster %s has been rolled out to, but its stacks are not in this backend; "+
			"name the backend that has them, or copy them with `pulumi stack export` and `pulumi stack import`; "+
			"if they are lost, name an empty place as record, and run `fluxfleet rollout --take-over`", cluster)
	}
	return problems
}

// EnsureFingerprintKey returns the fingerprint key, and creates it and its local copy if they are missing. Calls
// must not overlap. While the backend has no key, only the holder of the fleet lock may call it.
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
	if b.isService() {
		b.serviceKey.Store(&key)
		return key, nil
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
	update := exporting(keyStack, "key", pulumi.ToSecret(string(key)))
	_, err := writer.Up(ctx, update)
	if !errors.Is(err, engine.ErrLocked) {
		return err
	}
	// The caller holds the fleet lock, so the stack's own lock was left by a process that crashed.
	if err := writer.Unlock(ctx, keyStack); err != nil {
		return err
	}
	_, err = writer.Up(ctx, update)
	return err
}

// exporting returns the update of a stack that has one output and no resources.
func exporting(stack, output string, value pulumi.Input) engine.Update {
	return engine.Update{Stack: stack, Create: true, Program: func(program *pulumi.Context) error {
		program.Export(output, value)
		return nil
	}}
}
