// Package address normalises source URLs, in the forms that people copy and paste, to the form that Flux accepts.
// Its errors never include the URL, which may contain a token.
package address

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var errCredentials = errors.New("the URL contains a token or user name, which anyone who can read the source object would see; " +
	"remove the part before @, and give it as a credential, such as username and password")

var (
	// scpLike matches user@host:path, also when it is wrongly prefixed with ssh://.
	scpLike     = regexp.MustCompile(`^(ssh://)?([\w.~-]+@[\w.-]+):([^@]+)$`)
	leadingPort = regexp.MustCompile(`^\d+/`)
	webPage     = regexp.MustCompile(`^/[^/]+/[^/]+/(tree|blob)/|/-/(tree|blob)/`)
)

// Git normalises a repository's clone URL.
func Git(address string) (string, error) {
	address = strings.TrimSpace(address)
	if parts := scpLike.FindStringSubmatch(address); parts != nil {
		scheme, userAndHost, path := parts[1], parts[2], parts[3]
		hasPort := scheme != "" && leadingPort.MatchString(path)
		if !hasPort {
			address = "ssh://" + userAndHost + "/" + strings.TrimPrefix(path, "/")
		}
	}
	u, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"https", "http", "ssh"}, u.Scheme) {
		return "", errors.New("not a Git URL; use https://host/org/repo, ssh://git@host/org/repo or git@host:org/repo")
	}
	u.Host = strings.ToLower(u.Host)

	_, hasPassword := u.User.Password()
	isHTTP := u.Scheme != "ssh"
	if isHTTP && !hasPassword && hasCloneButtonUser(u) {
		u.User = nil
	}
	switch {
	case hasPassword || isHTTP && u.User != nil:
		return "", errCredentials
	case u.RawQuery != "" || u.Fragment != "" || isHTTP && webPage.MatchString(u.Path):
		return "", errors.New("this is the address of a web page; use the clone URL, and give the branch and path separately")
	}
	return u.String(), nil
}

// hasCloneButtonUser reports whether the URL's user name is one that the clone button of Azure DevOps or Bitbucket
// adds. Such a name is not a credential.
func hasCloneButtonUser(u *url.URL) bool {
	owner, _, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	return u.Host == "bitbucket.org" || strings.EqualFold(u.User.Username(), owner)
}
