package health

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHashOfReadsEachRevisionFormat(t *testing.T) {
	for revision, want := range map[string]string{
		"main@sha1:abc":        "abc",
		"release/1.2@sha1:abc": "abc",
		"sha1:abc":             "abc",
		"main/abc":             "abc",
		"abc":                  "abc",
		"v1@sha256:abc":        "sha256:abc",
		"sha256:abc":           "sha256:abc",
		"":                     "",
	} {
		assert.Equal(t, want, HashOf(revision), revision)
	}
}

func TestShortKeepsEightDigits(t *testing.T) {
	for hash, want := range map[string]string{
		"0123456789abcdef":        "01234567",
		"sha256:0123456789abcdef": "01234567",
		"abc":                     "abc",
		"":                        "",
	} {
		assert.Equal(t, want, Short(hash), hash)
	}
}
