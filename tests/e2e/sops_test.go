package e2e

import (
	"path/filepath"
	"strings"
)

// ageKey is a key pair for SOPS.
type ageKey struct {
	// identity is the private half, which Flux decrypts with.
	identity string
	// recipient is the public half.
	recipient string
}

// newAgeKey makes a key with age-keygen.
func (s *scene) newAgeKey() ageKey {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "key")
	s.exits(0, "age-keygen", "-o", path)
	return ageKey{identity: s.read(path), recipient: strings.TrimSpace(s.exits(0, "age-keygen", "-y", path).stdout)}
}

// installAgeKey creates a Secret in flux-system that a Kustomization's decryption.secretRef can name.
func (s *scene) installAgeKey(cluster, secret string, key ageKey) {
	s.t.Helper()
	s.kubectl(cluster, "create secret generic --namespace flux-system "+secret, "--from-literal=age.agekey="+key.identity)
}

// encrypt returns a file's content as sops encrypts it, which is different on every call. The extension of the
// name selects the format. In a .yaml file, only data and stringData are encrypted, as Flux requires of a manifest.
func (s *scene) encrypt(key ageKey, name, plaintext string) string {
	s.t.Helper()
	path := filepath.Join("plaintext", filepath.Base(name))
	s.write(path, plaintext)
	args := []string{"encrypt", "--age", key.recipient}
	if filepath.Ext(name) == ".yaml" {
		args = append(args, "--encrypted-regex", "^(data|stringData)$")
	}
	return s.exits(0, "sops", append(args, path)...).stdout
}
