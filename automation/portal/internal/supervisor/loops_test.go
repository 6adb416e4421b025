package supervisor

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASlowReloadIsRepeatedLessOften(t *testing.T) {
	assert.Equal(t, 15*time.Second, pauseAfterReload(0, time.Millisecond, nil))
	assert.Equal(t, 100*time.Second, pauseAfterReload(0, time.Second, nil))
	assert.Equal(t, 5*time.Minute, pauseAfterReload(0, time.Minute, nil))
	assert.Equal(t, 15*time.Second, pauseAfterReload(0, time.Second, errors.New("no such stack")))
	assert.Equal(t, 30*time.Second, pauseAfterReload(30*time.Second, time.Second, nil), "a watch keeps its interval")
}
