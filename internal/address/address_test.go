package address

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPastedAddressesAreNormalised(t *testing.T) {
	for _, c := range []struct {
		parse       func(string) (string, error)
		given, want string
	}{
		{Git, "git@github.com:acme/platform.git", "ssh://git@github.com/acme/platform.git"},
		{Git, "ssh://git@github.com:acme/platform.git", "ssh://git@github.com/acme/platform.git"},
		{Git, "ssh://git@git.example.com:2222/acme/platform", "ssh://git@git.example.com:2222/acme/platform"},
		{Git, "git@gitlab.com:42/platform.git", "ssh://git@gitlab.com/42/platform.git"},
		{Git, " https://GitHub.com/acme/platform/\n", "https://github.com/acme/platform"},
		{Git, "https://acme@dev.azure.com/acme/My%20Project/_git/platform", "https://dev.azure.com/acme/My%20Project/_git/platform"},
		{Git, "https://someone@bitbucket.org/acme/platform.git", "https://bitbucket.org/acme/platform.git"},
		{OCI, "ghcr.io/acme/app", "oci://ghcr.io/acme/app"},
		{OCI, "oci://Registry.example.com:5000/app/", "oci://registry.example.com:5000/app"},
		{Endpoint, "s3.amazonaws.com", "https://s3.amazonaws.com"},
	} {
		got, err := c.parse(c.given)
		assert.NoError(t, err, c.given)
		assert.Equal(t, c.want, got)
	}
}

func TestErrorsNameTheCauseAndNeverTheToken(t *testing.T) {
	for _, c := range []struct {
		parse        func(string) (string, error)
		given, cause string
	}{
		{Git, "https://me:t0ken@github.com/acme/platform", "contains a token"},
		{Git, "https://t0ken@github.com/acme/platform", "contains a token"},
		{Git, "https://me:t0ken%@github.com/acme/platform", "not a Git URL"},
		{Git, "https://github.com/acme/platform?token=t0ken", "web page"},
		{Git, "https://github.com/acme/platform/tree/main/apps", "web page"},
		{Git, "file:///srv/platform", "not a Git URL"},
		{OCI, "oci://me:t0ken@ghcr.io/acme/app", "contains a token"},
		{OCI, "oci://ghcr.io/acme/app:v1", "move it to the key tag"},
		{Endpoint, "https://acme.blob.core.windows.net/?sig=t0ken", "contains a token"},
	} {
		_, err := c.parse(c.given)
		if assert.ErrorContains(t, err, c.cause, c.given) {
			assert.NotContains(t, err.Error(), "t0ken")
		}
	}
}

// FuzzAddresses checks that normalising an address twice gives the same result as normalising it once.
func FuzzAddresses(f *testing.F) {
	for _, seed := range []string{"git@github.com:a/b.git", "https://me@dev.azure.com/a/b/_git/c?path=/x", "oci://r.example.com:5000/a/b", "s3.example.com:9000"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, normal := range []func(string) (string, error){Git, OCI, Endpoint} {
			if once, err := normal(text); err == nil {
				twice, err := normal(once)
				assert.NoError(t, err, once)
				assert.Equal(t, once, twice)
			}
		}
	})
}
