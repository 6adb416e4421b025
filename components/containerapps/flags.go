package containerapps

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/spf13/pflag"

	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// setting is a field, and the agent's flag for it. There is none where the value is nil.
type setting struct {
	field, flag string
	value       pulumi.StringInput
	convert     func(string) (string, error)
}

func (s *site) settings(a *AgentArgs) []setting {
	settings := []setting{
		{"resourceGroup", "resource-group", a.ResourceGroup, normalGroup},
		{"git.url", "repository", a.Git.URL, address.Git},
		{"git.password", "git-password", a.Git.Password, s.cloud.secretURL},
		{"git.sshKey", "git-ssh-key", a.Git.SSHKey, s.cloud.secretURL},
		{"git.knownHosts", "git-known-hosts", a.Git.KnownHosts, s.cloud.secretURL},
		{"git.ca", "git-ca", a.Git.CA, s.cloud.secretURL},
		{"webhookSecret", "webhook-secret", a.WebhookSecret, s.cloud.secretURL},
		{"statusToken", "status-token", a.StatusToken, s.cloud.secretURL},
		{"promoteFrom", "promote-from", a.PromoteFrom, s.cloud.containerURL},
	}
	text := func(field, flag, value string, given bool) {
		if settings = append(settings, setting{field, flag, nil, literally}); given && value != "" {
			settings[len(settings)-1].value = pulumi.String(value)
		}
	}
	duration := func(field, flag string, d time.Duration) { text(field, flag, d.String(), d != 0) }
	text("name", "name", s.name, true)
	text("git.branch", "branch", a.Git.Branch, true)
	text("git.tag", "tag", a.Git.Tag, true)
	text("git.commit", "commit", a.Git.Commit, true)
	text("git.path", "path", a.Git.Path, true)
	text("git.username", "git-username", a.Git.Username, true)
	text("commitStatus", "commit-status", a.CommitStatus, true)
	text("reportDrift", "drift", agentspec.Report, a.ReportDrift)
	text("prune", "prune", "true", a.Prune)
	text("approval", "approval", "true", a.Approval)
	text("bicepRestore", "bicep-restore", "true", a.BicepRestore)
	duration("interval", "interval", a.Interval)
	duration("driftInterval", "drift-interval", a.DriftInterval)
	duration("deployTimeout", "deploy-timeout", a.DeployTimeout)
	duration("healthTimeout", "health-timeout", a.HealthTimeout)
	duration("soak", "soak", a.Soak)
	for _, pattern := range a.Exclude {
		text("exclude", "exclude", pattern, true)
	}
	return settings
}

// literally refuses what a container's runtime would rewrite in an argument.
func literally(text string) (string, error) {
	if strings.Contains(text, "$(") || strings.Contains(text, "$$") {
		return "", errors.New("it holds $( or $$, which may not arrive as typed; keep such a value in a parameter file")
	}
	return text, nil
}

var (
	appName       = regexp.MustCompile(`^[a-z](-?[a-z0-9])*$`)
	parameterName = regexp.MustCompile(`^[\w.-]+$`)
)

const longestName = 32 - len("-agent")

func (s *site) validate(a *AgentArgs) error {
	at := check.New()
	if !appName.MatchString(s.name) || len(s.name) > longestName {
		at.Fail("%q cannot begin a container app's name; use at most %d lower-case letters, digits and inner hyphens", s.name, longestName)
	}
	at.Require("environment", a.Environment != nil, "the resource ID of a Container Apps environment")
	at.Require("resourceGroup", a.ResourceGroup != nil, "the ID of the resource group to deploy to")
	at.Require("image", a.Image != nil && a.Image != pulumi.String(""), "the agent's image; none is published, so build cmd/fluxfleet-agent/Dockerfile")
	at.Require("users", a.Users != nil && a.Users != pulumi.String(""), "lines of NAME ROLE[,ROLE] TOKEN, for those who may use the page and the API")
	at.At("git").Require("url", a.Git.URL != nil, "the repository's clone URL")
	at.At("git", "url").Text(a.Git.URL, address.Git)
	if a.Soak != 0 && a.PromoteFrom == nil {
		at.At("soak").Fail("needs promoteFrom beside it; add that")
	}
	for _, g := range a.grants() {
		at.At(g.field).Text(g.scope, g.normalise)
	}
	environment, environmentKnown := input.Literal(a.Environment)
	group, groupKnown := input.Literal(a.ResourceGroup)
	if environmentKnown && groupKnown {
		at.At("resourceGroup").Include(refuseOwnGroup(environment, group))
	}
	for _, name := range check.Keys(a.Parameters) {
		if !parameterName.MatchString(name) {
			at.At("parameters").Fail("%q cannot be a parameter's name; use letters, digits and _", name)
		}
	}
	if err := at.Err(); err != nil {
		return err
	}
	return checkAsTheAgentWould(s.settings(a))
}

// checkAsTheAgentWould goes by what is known already. With the repository's URL still to come, it leaves
// out the problems that depend on that.
func checkAsTheAgentWould(settings []setting) error {
	var spec agentspec.Spec
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	spec.AddFlags(flags)
	spec.State, spec.ResourceGroup = "state", "/subscriptions/0/resourceGroups/g"
	var problems problem.List
	fields, unknown := map[string]string{}, map[string]bool{}
	var wording []string
	for _, s := range settings {
		fields["--"+s.flag], wording = s.field, append(wording, "--"+s.flag, s.field)
		if text, known := input.Literal(s.value); known {
			text, err := s.convert(text)
			problems.Include(problem.Path{s.field}, errors.Join(err, flags.Set(s.flag, text)))
		} else if unknown[s.field] = s.value != nil; unknown[s.field] && flags.Lookup(s.flag).Value.Type() == "SECRET" {
			_ = flags.Set(s.flag, "env:LATER")
		}
	}
	var found problem.List
	found.Include(nil, spec.Normalise())
	for _, p := range found.Map(strings.NewReplacer(wording...).Replace) {
		if field := fields[p.Path.String()]; !unknown[field] {
			problems.Add(problem.Path{field}, "%s", p.Message)
		}
	}
	return problems.Err()
}
