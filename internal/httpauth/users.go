package httpauth

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

const (
	minTokenLength    = 16
	maxUsersFileBytes = 1 << 20
	// wildcardUser is the name that matches any user whom the proxy authenticates and who has no line of their own.
	wildcardUser = "*"
)

// users is the content of a users file, which has one line per user: NAME ROLE[,ROLE] [TOKEN].
type users []user

type user struct {
	Identity
	// digest is the token's SHA-256 hash. Comparing hashes takes constant time, whatever the tokens' lengths.
	digest []byte
}

// readUsers reads a users file. Its errors never quote a line, because if a column is missing, any word may be a
// token.
func readUsers(path string) (users, error) {
	text, err := textfile.Read(path, maxUsersFileBytes)
	if err != nil {
		return nil, problem.Errorf("%v", err)
	}
	var all users
	var problems problem.List
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(strings.ReplaceAll(line, ", ", ","))
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		u, err := all.parse(fields)
		if err != nil {
			problems = append(problems, problem.Problem{File: path, Line: i + 1, Message: err.Error()})
		}
		all = append(all, u)
	}
	if len(all) == 0 {
		return nil, problem.List{{File: path, Message: "the file lists no users; add a line NAME ROLE TOKEN"}}
	}
	return all, problems.Err()
}

// parse reads the fields of one line, and checks its token against the users that were read before.
func (all users) parse(fields []string) (user, error) {
	var u user
	if len(fields) < 2 || len(fields) > 3 {
		return u, errors.New("write NAME ROLE[,ROLE] TOKEN, and omit the token for a user who authenticates through the proxy")
	}
	u.Name = strings.ToLower(fields[0]) // so that a user has the same name by token and through the proxy
	for role := range strings.SplitSeq(strings.ToLower(fields[1]), ",") {
		if !slices.Contains([]Role{Viewer, Operator, Approver}, Role(role)) {
			return u, errors.New("the second word is not a list of roles; use viewer, operator or approver, separated by commas")
		}
		u.Roles = append(u.Roles, Role(role))
	}
	if len(fields) == 2 {
		return u, nil
	}
	token := fields[2]
	if len(token) < minTokenLength {
		return u, fmt.Errorf("the token has fewer than %d characters; generate one with `openssl rand -hex 24`", minTokenLength)
	}
	if _, taken := all.byToken(token); taken {
		return u, errors.New("an earlier line has the same token; give each user a different token")
	}
	u.digest = digest(token)
	return u, nil
}

func digest(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

func (all users) byToken(token string) (found Identity, known bool) {
	given := digest(token)
	for _, u := range all {
		if subtle.ConstantTimeCompare(given, u.digest) == 1 {
			found = u.Identity
			known = true
		}
	}
	return found, known
}

// byName returns the identity for a name that the proxy sent. It has no roles if no line matches the name.
func (all users) byName(name string) Identity {
	for _, wanted := range []string{name, wildcardUser} {
		if i := slices.IndexFunc(all, func(u user) bool { return strings.EqualFold(u.Name, wanted) }); i >= 0 {
			return Identity{strings.ToLower(name), all[i].Roles}
		}
	}
	return Identity{Name: name}
}

func tokenOf(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	_, password, _ := r.BasicAuth()
	return password
}
