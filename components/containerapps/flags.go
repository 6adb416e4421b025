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
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// setting maps a field of AgentArgs to the agent's flag. The flag is not passed if the value is nil.
type setting struct {
	field, flag string
	value       pulumi.StringInput
	convert     func(string) (string, error)
}

func (b *builder) settings(a *AgentArgs) []setting {
	settings := []setting{
		{"resourceGroup", "resource-group", a.ResourceGroup, normalGroup},
		{"git.url", "repository", a.Git.URL, address.Git},
		{"git.password", "git-password", a.Git.Password, b.cloud.secretURL},
		{"git.sshKey", "git-ssh-key", a.Git.SSHKey, b.cloud.secretURL},
		{"git.knownHosts", "git-known-hosts", a.Git.KnownHosts, b.cloud.secretURL},
		{"git.ca", "git-ca", a.Git.CA, b.cloud.secretURL},
		{"webhookSecret", "webhook-secret", a.WebhookSecret, b.cloud.secretURL},
		{"statusToken", "status-token", a.StatusToken, b.cloud.secretURL},
		{"promoteFrom", "promote-from", a.PromoteFrom, b.cloud.containerURL},
	}
	text := func(field, flag, value string, given bool) {
		added := setting{field, flag, nil, literalArgument}
		if given && value != "" {
			added.value = pulumi.String(value)
		}
		settings = append(settings, added)
	}
	duration := func(field, flag string, d time.Duration) { text(field, flag, d.String(), d != 0) }
	text("name", "name", b.name, true)
	text("git.branch", "branch", a.Git.Branch, true)
	text("git.tag", "tag", a.Git.Tag, true)
	text("git.commit", "commit", a.Git.Commit, true)
	text("git.path", "path", a.Git.Path, true)
	text("git.username", "git-username", a.Git.Username, true)
	text("commitStatus", "commit-status", a.CommitStatus, true)
	text("reportDrift", "drift", config.Report, a.ReportDrift)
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

// literalArgument rejects text that the container runtime would expand in an argument.
func literalArgument(text string) (string, error) {
	if strings.Contains(text, "$(") || strings.Contains(text, "$$") {
		return "", errors.New("the value contains $( or $$, which the container runtime may expand; put it in a parameter file")
	}
	return text, nil
}

var (
	appName       = regexp.MustCompile(`^[a-z](-?[a-z0-9])*$`)
	parameterName = regexp.MustCompile(`^[\w.-]+$`)
)

const maxNameLength = 32 - len("-agent")

func (b *builder) validate(a *AgentArgs) error {
	at := check.New()
	if !appName.MatchString(b.name) || len(b.name) > maxNameLength {
		at.Fail("%q cannot begin a container app's name; use at most %d lower-case letters, digits and inner hyphens", b.name, maxNameLength)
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
	return checkAgentSettings(b.settings(a))
}

// checkAgentSettings applies the agent's own validation to the values that are known now, and reports each problem
// under the name of its field. It skips problems in a field whose value is still an unresolved output.
func checkAgentSettings(settings []setting) error {
	var spec config.Spec
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	spec.AddFlags(flags)
	// Placeholders for required settings that may not be known yet.
	spec.State = "state"
	spec.ResourceGroup = "/subscriptions/0/resourceGroups/g"
	var problems problem.List
	fields := map[string]string{}
	unknown := map[string]bool{}
	var flagsToFields []string
	for _, s := range settings {
		fields["--"+s.flag] = s.field
		flagsToFields = append(flagsToFields, "--"+s.flag, s.field)
		if text, known := input.Literal(s.value); known {
			text, convertErr := s.convert(text)
			setErr := flags.Set(s.flag, text)
			problems.Include(problem.Path{s.field}, errors.Join(convertErr, setErr))
			continue
		}
		unknown[s.field] = s.value != nil
		isSecret := flags.Lookup(s.flag).Value.Type() == "SECRET"
		if unknown[s.field] && isSecret {
			_ = flags.Set(s.flag, "env:LATER") // so that settings which require this secret pass
		}
	}
	var found problem.List
	found.Include(nil, spec.Normalise())
	for _, p := range found.Map(strings.NewReplacer(flagsToFields...).Replace) {
		if field := fields[p.Path.String()]; !unknown[field] {
			problems.Add(problem.Path{field}, "%s", p.Message)
		}
	}
	return problems.Err()
}
