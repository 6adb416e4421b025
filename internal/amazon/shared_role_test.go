package amazon

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// countingAWS is a stand-in for the aws command, which logs each assume-role.
const countingAWS = `#!/bin/sh
case $2 in
assume-role) echo >> "$LOG"; echo '{"Credentials": {"AccessKeyId": "of-'$CALLER'", "Expiration": "'$EXPIRES'"}}' ;;
refused) exit 254 ;;
*) echo '{"Arn": "'$AWS_ACCESS_KEY_ID'"}' ;;
esac
`

func TestAnAssumedRoleIsReusedUntilShortlyBeforeItExpires(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "aws"), []byte(countingAWS), 0o700))
	t.Setenv("PATH", dir)
	log := filepath.Join(dir, "log")
	assumed := func() int {
		lines, _ := os.ReadFile(log)
		require.NoError(t, os.RemoveAll(log))
		return strings.Count(string(lines), "\n")
	}
	start := time.Now()
	envOf := func(caller string, life time.Duration) environ.Vars {
		return environ.Vars{"LOG": log, "CALLER": caller, "EXPIRES": start.Add(life).Format("2006-01-02T15:04:05.000000-07:00")}
	}
	access := Access{RoleARN: "arn:aws:iam::111111111111:role/deployer"}
	keyOf := func(access Access, env environ.Vars) string {
		var response struct{ ARN string }
		assert.NoError(t, access.Query(t.Context(), env, "eu-west-1", &response, "sts", "get-caller-identity"))
		return response.ARN
	}

	ann := envOf("ann", time.Hour)
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { assert.Equal(t, "of-ann", keyOf(access, ann)) })
	}
	calls.Wait()
	assert.Equal(t, 1, assumed())

	assert.Equal(t, "of-bob", keyOf(access, envOf("bob", time.Hour)))
	keyOf(Access{RoleARN: access.RoleARN, ExternalID: "another"}, ann)
	assert.Equal(t, 2, assumed(), "another caller or external ID has its own session")

	keyOf(access, envOf("ann", renewalMargin))
	keyOf(access, envOf("ann", renewalMargin))
	assert.Equal(t, 2, assumed(), "credentials that expire soon")

	require.Error(t, access.Query(t.Context(), ann, "eu-west-1", nil, "eks", "refused"))
	keyOf(access, ann)
	assert.Equal(t, 1, assumed(), "the session may have been revoked")

	_, err := access.Caller(t.Context(), ann, "eu-west-1")
	require.NoError(t, err)
	assert.Equal(t, 1, assumed(), "doctor checks that the role can be assumed now")
}
