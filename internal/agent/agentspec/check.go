package agentspec

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/agent/commitstatus"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

var (
	fullHash      = regexp.MustCompile(`^[0-9a-f]{40}$`)
	groupID       = regexp.MustCompile(`(?i)^/?subscriptions/([\w-]+)/resourcegroups/([^/]+)/?$`)
	groupName     = regexp.MustCompile(`^[-\pL\d_.()]{0,90}$`)
	plainName     = regexp.MustCompile(`^[\w-]+$`)
	parameterName = regexp.MustCompile(`^[\w.-]+=`)
)

// checker reports problems at flags.
type checker struct{ problem.List }

func (c *checker) unless(fine bool, flag, format string, args ...any) {
	if !fine {
		c.Add(problem.Path{"--" + flag}, format, args...)
	}
}

func (c *checker) include(flag string, err error) { c.Include(problem.Path{"--" + flag}, err) }

// Normalise brings the settings into one spelling, and reports every mistake at its flag.
func (s *Spec) Normalise() error {
	var c checker
	s.checkSource(&c)
	c.Include(nil, s.Check())
	c.Include(nil, s.Target.Normalise())
	s.Name = cmp.Or(s.Name, s.ResourceGroup, s.Subscription)

	durations := map[string]time.Duration{
		"interval": s.Interval, "drift-interval": s.DriftInterval, "deploy-timeout": s.DeployTimeout, "health-timeout": s.HealthTimeout, "lease": s.Lease,
	}
	for _, flag := range slices.Sorted(maps.Keys(durations)) {
		c.unless(durations[flag] >= time.Second, flag, "%s is too short; give at least 1s", durations[flag])
	}
	c.unless(s.Soak >= 0, "soak", "it cannot be negative; give a duration such as 1h")
	c.unless(s.Drift == Correct || s.Drift == Report, "drift", "unknown value %q; use correct or report", s.Drift)

	c.unless(s.State != "", "state", "it is missing; give a blob container's URL, or a folder for a local run")
	c.include("state", normalisePlace(&s.State))
	c.include("promote-to", normalisePlace(&s.PromoteTo))
	c.include("promote-from", normalisePlace(&s.PromoteFrom))
	c.unless(s.PromoteFrom == "" || s.PromoteFrom != s.PromoteTo, "promote-from", "the environment would wait for itself; name the earlier one's --promote-to")

	c.include("webhook-secret", s.WebhookSecret.check())
	c.include("status-token", s.StatusToken.check())
	c.unless(slices.Contains([]string{"", commitstatus.GitHub, commitstatus.GitLab, commitstatus.AzureDevOps}, s.CommitStatus),
		"commit-status", "unknown kind of host %q; use github, gitlab or azure-devops", s.CommitStatus)
	if s.CommitStatus != "" && len(c.List) == 0 {
		_, err := commitstatus.New(s.CommitStatus, s.Repository)
		c.include("commit-status", err)
		c.unless(s.StatusToken != "" || s.GitPassword != "" || s.CommitStatus == commitstatus.AzureDevOps, "commit-status", "it needs a token; add --status-token")
	}
	return c.Err()
}

func (s *Spec) checkSource(c *checker) {
	var err error
	s.Repository, err = address.Git(s.Repository)
	c.include("repository", err)
	s.Branch, s.Tag = strings.TrimPrefix(s.Branch, "refs/heads/"), strings.TrimPrefix(s.Tag, "refs/tags/")
	s.Commit = strings.ToLower(strings.TrimSpace(s.Commit))
	given := slices.DeleteFunc([]string{s.Branch, s.Tag, s.Commit}, func(ref string) bool { return ref == "" })
	if c.unless(len(given) <= 1, "branch", "a branch, a tag and a commit exclude each other; keep one"); len(given) == 0 {
		s.Branch = "main"
	}
	c.unless(s.Commit == "" || fullHash.MatchString(s.Commit), "commit", "%q is not a full hash; give all 40 digits", s.Commit)
	s.Path = path.Clean(strings.TrimLeft(strings.ReplaceAll(s.Path, `\`, "/"), "/"))
	c.unless(filepath.IsLocal(s.Path), "path", "%q is outside the repository; give a folder in it", s.Path)

	c.include("git-password", s.GitPassword.check())
	c.include("git-ssh-key", s.GitSSHKey.check())
	c.include("git-known-hosts", s.GitKnownHosts.check())
	c.include("git-ca", s.GitCA.check())
	switch overSSH := strings.HasPrefix(s.Repository, "ssh://"); {
	case err != nil:
	case overSSH:
		c.unless(s.GitSSHKey != "" && s.GitKnownHosts != "", "repository", "SSH needs a key and the host's key; add --git-ssh-key and --git-known-hosts")
		c.unless(s.GitPassword == "", "git-password", "it is for HTTPS, and the repository is reached by SSH; remove one")
	default:
		c.unless(s.GitSSHKey == "", "git-ssh-key", "the repository is not reached by SSH; give its SSH URL")
		c.unless(s.GitPassword == "" || !address.IsPlainHTTP(s.Repository), "git-password", "it would travel unencrypted; give the repository's HTTPS URL")
	}
}

// UsesIdentityForGit reports whether the agent signs in to the repository as itself.
func (s Spec) UsesIdentityForGit() bool { return s.GitPassword == "" && azure.IsDevOps(s.Repository) }

// normalisePlace takes a container's URL, or a folder.
func normalisePlace(place *string) error {
	if !strings.Contains(*place, "://") {
		return nil
	}
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(*place), "/"))
	switch {
	case err != nil || u.Scheme != "https" || u.Path == "":
		return errors.New("not a container's URL; give https://ACCOUNT.blob.core.windows.net/CONTAINER")
	case u.RawQuery != "" || u.User != nil:
		return errors.New("the URL holds a token; remove it, since the agent signs in as itself")
	}
	u.Host = strings.ToLower(u.Host)
	*place = u.String()
	return nil
}

// Check reports every mistake at its flag.
func (s Files) Check() error {
	var c checker
	seen := map[string]bool{}
	for i, pair := range slices.Concat(s.Parameters, s.SecretParameters) {
		flag := "parameter"
		name, value, _ := strings.Cut(pair, "=")
		if i >= len(s.Parameters) {
			flag = "secret-parameter"
			c.include(flag, Secret(cmp.Or(value, "none")).check())
		}
		c.unless(parameterName.MatchString(pair), flag, "write NAME=VALUE")
		c.unless(!parameterName.MatchString(pair) || !seen[strings.ToLower(name)], flag, "%s is given twice; keep one", name)
		seen[strings.ToLower(name)] = true
	}
	for _, pattern := range s.Exclude {
		_, err := path.Match(pattern, "")
		c.unless(err == nil, "exclude", "%q is not a pattern; use a name with * and ?", pattern)
	}
	return c.Err()
}

// Normalise takes a resource group's whole ID apart, and reports every mistake at its flag.
func (t *Target) Normalise() error {
	var c checker
	if parts := groupID.FindStringSubmatch(strings.TrimSpace(t.ResourceGroup)); parts != nil {
		c.unless(t.Subscription == "" || strings.EqualFold(t.Subscription, parts[1]), "subscription", "the resource group is in another; remove this")
		t.Subscription, t.ResourceGroup = parts[1], parts[2]
	}
	t.Location = strings.ToLower(strings.ReplaceAll(t.Location, " ", "")) // as in West Europe
	t.Subscription, t.ResourceGroup = strings.ToLower(strings.TrimSpace(t.Subscription)), strings.ToLower(strings.TrimSpace(t.ResourceGroup))
	c.unless(plainName.MatchString(t.Subscription), "subscription", "give the subscription's ID, or the whole ID in --resource-group")
	c.unless(groupName.MatchString(t.ResourceGroup), "resource-group", "%q cannot be a group; give its name, or /subscriptions/ID/resourceGroups/NAME", t.ResourceGroup)
	c.unless(t.ResourceGroup != "" || t.Location != "", "resource-group", "it is missing; give it, or --location if every template is for the subscription")
	return c.Err()
}
