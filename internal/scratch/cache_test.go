package scratch

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newCache returns an empty cache and its folder, for a user with an empty home directory.
func newCache(t *testing.T, maxBytes int64) (Cache, string) {
	root := filepath.Join(t.TempDir(), "cache")
	t.Setenv(CacheVariable, root)
	setHome(t, t.TempDir())
	return Cache{Name: "test", MaxBytes: maxBytes, Confidential: true}, filepath.Join(root, "test")
}

func setHome(t *testing.T, home string) {
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv(KeyVariable, "")
}

func pathOf(t *testing.T, c Cache, key string) string {
	e, err := c.entry(key)
	require.NoError(t, err)
	return e.path
}

func has(c Cache, key string) bool {
	_, found := c.Get(key)
	return found
}

func folderSize(t *testing.T, dir string) (size int64) {
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, file := range files {
		info, err := file.Info()
		require.NoError(t, err)
		size += info.Size()
	}
	return size
}

func appendText(l *Log, text string) { l.Append(strings.NewReader(text), int64(len(text))) }

func readLog(t *testing.T, c Cache, key string) (texts []string) {
	log, records := c.OpenLog(key)
	defer log.Close()
	for _, record := range records {
		text, err := io.ReadAll(io.NewSectionReader(record, 0, record.Size()))
		require.NoError(t, err)
		texts = append(texts, string(text))
	}
	return texts
}

func TestAnEntryIsReturnedWholeOrNotAtAll(t *testing.T) {
	c, _ := newCache(t, 1<<20)
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{0, 1, chunkBytes - 1, chunkBytes, 3*chunkBytes + 7} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		c.Put("key", content)
		got, found := c.Get("key")
		require.True(t, found)
		require.Equal(t, content, got)
		assert.False(t, has(c, "other"))

		path := pathOf(t, c, "key")
		sealed, err := os.ReadFile(path)
		require.NoError(t, err)
		for range 20 {
			at := random.IntN(len(sealed))
			require.NoError(t, os.WriteFile(path, sealed[:at], 0o600))
			assert.False(t, has(c, "key"), "%d bytes, cut at %d", size, at)
			if size%chunkBytes == 0 && at >= len(sealed)-tagBytes {
				continue // the last chunk is empty
			}
			changed := slices.Clone(sealed)
			changed[at] ^= 1
			require.NoError(t, os.WriteFile(path, changed, 0o600))
			assert.False(t, has(c, "key"), "%d bytes, changed at %d", size, at)
		}
	}
}

func TestTheLeastRecentlyUsedEntriesAreEvicted(t *testing.T) {
	c, dir := newCache(t, 100_000)
	content := make([]byte, 9_000)
	c.Put("used", content)
	foreign := filepath.Join(dir, "notes.txt")
	require.NoError(t, os.WriteFile(foreign, nil, 0o600))
	require.NoError(t, os.Chtimes(foreign, time.Time{}, time.Unix(1, 0)))
	for n := range 40 {
		c.Put(fmt.Sprint(n), content)
		require.True(t, has(c, "used"))
		require.LessOrEqual(t, folderSize(t, dir), c.MaxBytes)
		if n == 20 {
			require.NoError(t, os.WriteFile(filepath.Join(dir, usageName), []byte("1"), 0o600)) // as a kill may leave it
		}
	}
	assert.False(t, has(c, "0"))
	assert.True(t, has(c, "39"))
	assert.FileExists(t, foreign)

	c.Put("too large", make([]byte, c.MaxBytes))
	assert.False(t, has(c, "too large"))
	assert.True(t, has(c, "used"))
}

func TestAConfidentialCacheIsOfNoUseWithoutTheUsersKey(t *testing.T) {
	c, dir := newCache(t, 1<<20)
	c.Put("hunter2", []byte("hunter2"))
	public := Cache{Name: c.Name, MaxBytes: c.MaxBytes}
	public.Put("public", nil)
	config, err := os.UserConfigDir()
	require.NoError(t, err)
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	for _, path := range append(files, dir, filepath.Join(config, "fluxfleet", "cache-key")) {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
		content, _ := os.ReadFile(path)
		assert.NotContains(t, path+string(content), "hunter2")
	}
	assert.True(t, has(c, "hunter2"))
	assert.False(t, has(public, "hunter2"))

	setHome(t, t.TempDir())
	assert.False(t, has(c, "hunter2"))
	assert.True(t, has(public, "public"))

	t.Setenv(KeyVariable, "a key from the CI system")
	c.Put("shared", nil)
	t.Setenv("HOME", t.TempDir())
	assert.True(t, has(c, "shared"))
}

func TestAProcessWithoutAHomeDirectoryReadsItsOwnEntries(t *testing.T) {
	c, _ := newCache(t, 1<<20)
	setHome(t, "")
	c.Put("key", nil)
	assert.True(t, has(c, "key"))
	assert.False(t, has(Cache{Name: c.Name}, "key"))
}

func TestACacheThatCannotBeWrittenStaysEmpty(t *testing.T) {
	c, _ := newCache(t, 1<<20)
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	t.Setenv(CacheVariable, filepath.Join(file, "cache"))
	c.Put("key", nil)
	assert.False(t, has(c, "key"))
	log, _ := c.OpenLog("log")
	appendText(log, "record")
	log.Discard()
	log.Close()
	assert.Empty(t, readLog(t, c, "log"))
}

func TestALogSurvivesAWriteThatStoppedAtAnyByte(t *testing.T) {
	c, _ := newCache(t, 1<<20)
	log, _ := c.OpenLog("log")
	appendText(log, "first")
	appendText(log, strings.Repeat("second", 10))
	log.Close()
	path := pathOf(t, c, "log")
	whole, err := os.ReadFile(path)
	require.NoError(t, err)

	for cut := int(sealedSize(5)); cut < len(whole); cut++ {
		require.NoError(t, os.WriteFile(path, whole[:cut], 0o600))
		log, records := c.OpenLog("log")
		require.Len(t, records, 1)
		appendText(log, "third")
		log.Close()
		require.Equal(t, []string{"first", "third"}, readLog(t, c, "log"))
	}
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	c, _ := newCache(t, 10<<20)
	var want []string
	var writers sync.WaitGroup
	for n := range 8 {
		text := strings.Repeat(fmt.Sprint(n), 20*chunkBytes)
		want = append(want, text)
		writers.Go(func() {
			log, _ := c.OpenLog("log")
			defer log.Close()
			appendText(log, text)
			c.Put("entry", []byte(text))
			got, _ := c.Get("entry")
			assert.Equal(t, len(text), bytes.Count(got, got[:min(1, len(got))]))
		})
	}
	writers.Wait()
	assert.True(t, slices.Equal(want, slices.Sorted(slices.Values(readLog(t, c, "log")))))
}

// writeUntilKilled prints a line once it has written, and goes on writing.
func writeUntilKilled() {
	c, text := Cache{Name: "test", MaxBytes: 1 << 20, Confidential: true}, strings.Repeat("x", 100_000)
	for n := 0; ; n++ {
		log, _ := c.OpenLog("log")
		appendText(log, text)
		log.Close()
		c.Put(fmt.Sprint(n%20), []byte(text))
		if n == 12 {
			fmt.Println("writing")
		}
	}
}

func TestKilledWritersLeaveACacheThatIsWholeBoundedAndUnlocked(t *testing.T) {
	c, dir := newCache(t, 1<<20)
	for round := range 3 {
		_, _, killFirst := startOwner(t, "cache")
		_, _, killSecond := startOwner(t, "cache")
		killFirst()
		killSecond()
		for _, text := range readLog(t, c, "log") {
			assert.Equal(t, 100_000, strings.Count(text, "x"))
		}
		assert.LessOrEqual(t, folderSize(t, dir), c.MaxBytes)
		c.Put(fmt.Sprint("round ", round), make([]byte, c.MaxBytes/2)) // it fits only if eviction still works
		assert.True(t, has(c, fmt.Sprint("round ", round)))
	}
}

func TestALogThatOutgrowsTheCacheStartsAgain(t *testing.T) {
	c, dir := newCache(t, 100_000)
	log, _ := c.OpenLog("log")
	for range 3 {
		appendText(log, strings.Repeat("x", 40_000))
		require.LessOrEqual(t, folderSize(t, dir), c.MaxBytes)
	}
	appendText(log, "depends on the others")
	log.Close()
	assert.Empty(t, readLog(t, c, "log"))

	log, _ = c.OpenLog("log")
	appendText(log, "old")
	log.Discard()
	appendText(log, "new")
	log.Close()
	assert.Equal(t, []string{"new"}, readLog(t, c, "log"))
}

func TestALogEndsWhereAPowerFailureLeftZeros(t *testing.T) {
	c, _ := newCache(t, 10<<20)
	log, _ := c.OpenLog("log")
	appendText(log, "first")
	log.Close()
	require.NoError(t, os.Truncate(pathOf(t, c, "log"), 1<<20))

	log, records := c.OpenLog("log")
	require.Equal(t, 1, len(records))
	appendText(log, "second")
	log.Close()
	assert.Equal(t, []string{"first", "second"}, readLog(t, c, "log"))
}
