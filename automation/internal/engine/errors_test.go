package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// cliFailure returns an error as the Automation API does when the CLI has failed.
func cliFailure(stderr string) error {
	return fmt.Errorf("all of the CLI's output: %w", &exitError{errors.New("exit status 255"), stderr})
}

// matches returns those of the package's errors that err matches.
func matches(err error) (matched []error) {
	for _, known := range []error{ErrNoStack, ErrLocked, ErrPassphrase, ErrTimeout, ErrResourceTimeout, ErrStoredVersions, ErrFieldConflict} {
		if errors.Is(err, known) {
			matched = append(matched, known)
		}
	}
	return matched
}

func TestEachKnownFailureMatchesExactlyOneError(t *testing.T) {
	for stderr, want := range map[string]error{
		"error: no stack named 'dev.sync' found":                         ErrNoStack,
		"error: the stack is currently locked by 1 lock(s).":             ErrLocked,
		"error: [409] Conflict: Another update is currently in progress": ErrLocked,
		"error: getting stack configuration: incorrect passphrase":       ErrPassphrase,
		"error: passphrase must be set with PULUMI_CONFIG_PASSPHRASE":    ErrPassphrase,
		"error: 'web' timed out waiting to be Ready":                     ErrResourceTimeout,
		`error: status.storedVersions[0]: Invalid value: "v1beta1"`:      ErrStoredVersions,
		"error: Server-Side Apply field conflict detected":               ErrFieldConflict,
	} {
		err := outcome{}.classify(t.Context(), cliFailure(stderr))
		assert.Equal(t, []error{want}, matches(err), stderr)
	}
}

func TestAnUnknownFailureKeepsOnlyItsCause(t *testing.T) {
	for stderr, want := range map[string]string{
		"warning: noise\nerror: disk\n  is full\n": "disk is full",
		"panic": "pulumi failed: exit status 255",
	} {
		err := outcome{}.classify(t.Context(), cliFailure(stderr))
		assert.EqualError(t, err, want)
		assert.Empty(t, matches(err))
	}
}

func TestAResourcesErrorTakesPrecedenceOverStandardError(t *testing.T) {
	var o outcome
	addError := func(resource, message string) {
		o.add(apitype.EngineEvent{DiagnosticEvent: &apitype.DiagnosticEvent{Severity: "error", URN: "urn:pulumi:s::p::" + resource, Message: message}})
	}
	addError("pulumi:pulumi:Stack::p-s", "update failed")
	addError("kubernetes:apps/v1:Deployment::web", "field conflict\n detected")
	addError("kubernetes:apps/v1:Deployment::web", "field conflict detected")
	err := o.classify(t.Context(), cliFailure("error: no stack named"))
	assert.EqualError(t, err, "Deployment web: field conflict detected")

	addError("kubernetes:apps/v1:Deployment::db", "timed out")
	addError("kubernetes:apps/v1:Deployment::cache", "timed out")
	err = o.classify(t.Context(), cliFailure(""))
	assert.EqualError(t, err, "Deployment web: field conflict detected (and 2 more errors)")
	assert.Equal(t, []error{ErrFieldConflict}, matches(err))
}

func TestAFailureAfterTheTimeoutIsErrTimeout(t *testing.T) {
	ctx, cancel := withTimeout(t.Context(), 0)
	defer cancel()
	assert.Equal(t, []error{ErrTimeout}, matches(outcome{}.classify(ctx, cliFailure("error: killed"))))
	assert.NoError(t, outcome{}.classify(ctx, nil), "an operation that finished in time has succeeded")

	ctx, cancel = context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, context.Canceled, outcome{}.classify(ctx, cliFailure("error: interrupted")))
}

func TestALockIsStaleOnlyIfItsProcessOnThisMachineHasEnded(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	lock := func(host string, pid int) string {
		return fmt.Sprintf("\n  lock.json: created by me@%s (pid %d) at noon", host, pid)
	}
	const unusedPID = math.MaxInt32
	ended := lock(host, unusedPID)

	for locks, want := range map[string]bool{
		ended:                           true,
		ended + lock(host, os.Getpid()): false,
		lock("other-"+host, unusedPID):  false,
		"":                              false,
	} {
		err := outcome{}.classify(t.Context(), cliFailure("error: the stack is currently locked by"+locks))
		require.ErrorIs(t, err, ErrLocked)
		assert.Equal(t, want, hasOnlyStaleLocks(err), locks)
	}
}
