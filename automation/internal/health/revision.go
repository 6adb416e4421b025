package health

import (
	"fmt"
	"strings"
)

// HashOf returns the commit or digest in a revision as Flux writes it: main@sha1:X, sha1:X, v1@sha256:X or,
// in old versions of Flux, main/X.
func HashOf(revision string) string {
	hash := revision[strings.LastIndexAny(revision, "@/")+1:]
	return strings.TrimPrefix(hash, "sha1:")
}

// Short abbreviates a commit or digest to its first eight digits.
func Short(hash string) string {
	_, digits, isDigest := strings.Cut(hash, ":")
	if !isDigest {
		digits = hash
	}
	return fmt.Sprintf("%.8s", digits)
}
