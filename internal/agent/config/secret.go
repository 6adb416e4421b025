package config

import (
	"errors"
	"regexp"
	"strings"
)

// Secret is the location of a secret: the URL of a Key Vault secret, file:PATH or env:NAME.
type Secret string

var vaultSecret = regexp.MustCompile(`^(?i)(https://[a-z0-9-]+\.vault\.(azure\.net|usgovcloudapi\.net|azure\.cn))(?::443)?/secrets/([a-z0-9-]+)(?:/([a-f0-9]*))?$`)

// InVault returns the parts of a Key Vault secret's URL. The version is empty for the latest.
func (s Secret) InVault() (vault, name, version string, ok bool) {
	parts := vaultSecret.FindStringSubmatch(string(s))
	if parts == nil {
		return "", "", "", false
	}
	return strings.ToLower(parts[1]), parts[3], parts[4], true
}

// check does not quote the text in its error, because the user may have passed the secret itself.
func (s Secret) check() error {
	kind, name, _ := strings.Cut(string(s), ":")
	isLocal := (kind == "file" || kind == "env") && name != ""
	_, _, _, inVault := s.InVault()
	if s == "" || inVault || isLocal {
		return nil
	}
	return errors.New("give the secret's location, not its value: https://VAULT.vault.azure.net/secrets/NAME, file:PATH or env:NAME")
}

// String returns the location.
func (s *Secret) String() string { return string(*s) }

// Set accepts any text, because the flag package would print a rejected value. Validation happens later.
func (s *Secret) Set(text string) error {
	*s = Secret(strings.TrimSpace(text))
	return nil
}

// Type is the name of the flag's argument.
func (*Secret) Type() string { return "SECRET" }
