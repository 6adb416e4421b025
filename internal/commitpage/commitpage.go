// Package commitpage finds the web page of a Git commit.
package commitpage

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/commitstatus"
)

var (
	commitHash = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	// devOpsSSH, bitbucketServer and codeCommit match the clone URLs that differ from their repositories' pages by more than .git.
	devOpsSSH       = regexp.MustCompile(`^/v3(/[^/]+/[^/]+)/([^/]+)$`)
	bitbucketServer = regexp.MustCompile(`^(.*)/scm/([^/]+)/([^/]+)$`)
	codeCommit      = regexp.MustCompile(`^git-codecommit\.([a-z0-9-]+)\.amazonaws\.com$`)
)

// URL returns the page of a commit in the repository with a normalised clone URL. It is empty for anything but a commit. A host
// that is not recognised gets the path that GitHub Enterprise, GitLab, Gitea and Forgejo all accept.
func URL(cloneURL, commit string) string {
	u, err := url.Parse(cloneURL)
	if err != nil || u.Host == "" || !commitHash.MatchString(commit) {
		return ""
	}
	host, path := commitstatus.HostOf(cloneURL), strings.TrimSuffix(u.EscapedPath(), ".git")
	site := "https://" + host
	if u.Scheme == "http" {
		site = "http://" + host
	}
	switch {
	case host == "dev.azure.com":
		return site + devOpsSSH.ReplaceAllString(u.EscapedPath(), "$1/_git/$2") + "/commit/" + commit
	case host == "bitbucket.org":
		return site + path + "/commits/" + commit
	case codeCommit.MatchString(host):
		region := codeCommit.FindStringSubmatch(host)[1]
		return "https://" + region + ".console.aws.amazon.com/codesuite/codecommit/repositories/" + strings.TrimPrefix(path, "/v1/repos/") + "/commit/" + commit
	case commitstatus.KindOf(host) == "" && bitbucketServer.MatchString(path):
		return site + bitbucketServer.ReplaceAllString(path, "$1/projects/$2/repos/$3") + "/commits/" + commit
	default:
		return site + path + "/commit/" + commit
	}
}
