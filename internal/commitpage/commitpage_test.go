package commitpage_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/internal/commitpage"
)

func TestEachHostsPageForACommit(t *testing.T) {
	commit := strings.Repeat("a1", 20)
	for clone, page := range map[string]string{
		"https://github.com/acme/shop.git":                            "https://github.com/acme/shop/commit/",
		"ssh://git@ssh.github.com:443/acme/shop":                      "https://github.com/acme/shop/commit/",
		"ssh://git@git.example.com:2222/group/team/shop.git":          "https://git.example.com/group/team/shop/commit/",
		"http://git.example.com:3000/acme/shop":                       "http://git.example.com:3000/acme/shop/commit/",
		"ssh://git@ssh.dev.azure.com/v3/acme/Web%20Shop/shop":         "https://dev.azure.com/acme/Web%20Shop/_git/shop/commit/",
		"https://acme.visualstudio.com/web/_git/shop":                 "https://acme.visualstudio.com/web/_git/shop/commit/",
		"ssh://git@bitbucket.org/acme/shop.git":                       "https://bitbucket.org/acme/shop/commits/",
		"https://git.example.com/scm/web/shop.git":                    "https://git.example.com/projects/web/repos/shop/commits/",
		"https://gitlab.com/scm/web/shop.git":                         "https://gitlab.com/scm/web/shop/commit/",
		"https://git-codecommit.eu-west-1.amazonaws.com/v1/repos/app": "https://eu-west-1.console.aws.amazon.com/codesuite/codecommit/repositories/app/commit/",
	} {
		assert.Equal(t, page+commit, commitpage.URL(clone, commit))
	}
	assert.Empty(t, commitpage.URL("oci://registry.example.com/shop", "sha256:"+commit))
	assert.Empty(t, commitpage.URL("", commit))
}
