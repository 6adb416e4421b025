package agentspec

import (
	"errors"
	"regexp"
	"strings"
)

// Secret says where a secret is: at the URL of a Key Vault secret, in file:PATH or in env:NAME.
type Secret string

var vaultSecret = regexp.MustCompile(`^(?i)(https://[a-z0-9-]+\.vault\.(azure\.net|usgovcloudapi\.net|azure\.cn))(?::443)?/secrets/([a-z0-9-]+)(?:/([a-f0-9]*))?$`)

// InVault returns the parts of a Key Vault secret's URL. The version is empty for the latest.
func (s Secret) InVault() (vault, name, version string, is bool) {
	parts := vaultSecret.FindStringSubmatch(string(s))
	if parts == nil {
		return "", "", "", false
	}
	return strings.ToLower(parts[1]), parts[3], parts[4], true
}

// check never repeats the text, which may be the secret itself.
func (s Secret) check() error {
	kind, rest, _ := strings.Cut(string(s), ":")
	if _, _, _, inVault := s.InVault(); s == "" || inVault || (kind == "file" || kind == "env") && rest != "" {
		return nil
	}
	return errors.New("say where the secret is, not what it is: https://VAULT.vault.azure.net/secrets/NAME, file:PATH or env:NAME")
}

func (s *Secret) String() string { return string(*s) }

// Set takes any text, since the flag package would print one that is refused.
func (s *Secret) Set(text string) error {
	*s = Secret(strings.TrimSpace(text))
	return nil
}

// Type is the name of the flag's argument.
func (*Secret) Type() string { return "SECRET" }
