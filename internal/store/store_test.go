package store

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyOneOfManyWritersCreatesAKey(t *testing.T) {
	folder := Folder(filepath.Join(t.TempDir(), "new"))
	var winner atomic.Value
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			if err := folder.Create(t.Context(), "events/1", fmt.Append(nil, i)); err == nil {
				assert.Nil(t, winner.Swap(fmt.Sprint(i)))
			} else {
				assert.ErrorIs(t, err, fs.ErrExist)
			}
		})
	}
	writers.Wait()
	data, err := folder.Get(t.Context(), "events/1")
	require.NoError(t, err)
	assert.Equal(t, winner.Load(), string(data))
}

func TestListIsSortedBoundedAndSkipsUnfinishedFiles(t *testing.T) {
	folder := Folder(t.TempDir())
	for _, key := range []string{"a/3", "a/1", "a/2"} {
		require.NoError(t, folder.Create(t.Context(), key, nil))
	}
	require.NoError(t, os.WriteFile(filepath.Join(string(folder), "a/.123"), nil, 0o600))
	keys, err := folder.List(t.Context(), "a/", 2)
	require.NoError(t, err)
	assert.Equal(t, []string{"a/1", "a/2"}, keys)
}

func TestListAcceptsAPartialNameAsPrefix(t *testing.T) {
	folder := Folder(t.TempDir())
	for _, key := range []string{"a/11", "a/21", "a/20", "a/30"} {
		require.NoError(t, folder.Create(t.Context(), key, nil))
	}
	keys, err := folder.List(t.Context(), "a/2", 10)
	require.NoError(t, err)
	assert.Equal(t, []string{"a/20", "a/21"}, keys)
}
