// Package agentspec holds the pull agent's settings and their rules, for the agent and for the component
// that deploys it.
package agentspec

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
)

// What to do about drift.
const (
	Correct = "correct"
	Report  = "report"
)

// Spec is the settings of one agent. The usage texts in AddFlags say what each is.
type Spec struct {
	Name string

	Repository, Branch, Tag, Commit, Path string
	GitUsername                           string
	GitPassword, GitSSHKey, GitKnownHosts Secret
	GitCA                                 Secret

	Files
	Target

	Interval, DriftInterval, DeployTimeout, HealthTimeout time.Duration
	Drift                                                 string
	Prune, Approval                                       bool

	State string
	Lease time.Duration

	PromoteTo, PromoteFrom string
	Soak                   time.Duration

	WebhookSecret, StatusToken Secret
	CommitStatus               string
}

// Files say how templates are read, and what they are given.
type Files struct {
	armtemplate.Options
	// Parameters are NAME=VALUE, and SecretParameters NAME=SECRET.
	Parameters, SecretParameters []string
}

// Target is where templates are deployed.
type Target struct{ Subscription, ResourceGroup, Location string }

// AddFlags binds every setting to a flag, and sets it to its default.
func (s *Spec) AddFlags(f *pflag.FlagSet) {
	f.StringVar(&s.Name, "name", "", "the environment's `name`, on the page and in commit statuses (default: the resource group's)")

	f.StringVar(&s.Repository, "repository", "", "the clone `URL`, for HTTPS or SSH")
	f.StringVar(&s.Branch, "branch", "", "the branch to follow (default main)")
	f.StringVar(&s.Tag, "tag", "", "the tag to follow, in place of a branch")
	f.StringVar(&s.Commit, "commit", "", "the full `hash` of a commit to stay at")
	f.StringVar(&s.Path, "path", ".", "the `folder`, or file, in the repository")
	f.StringVar(&s.GitUsername, "git-username", "git", "the user `name` that goes with --git-password")
	f.Var(&s.GitPassword, "git-password", "a token or password for HTTPS")
	f.Var(&s.GitSSHKey, "git-ssh-key", "a private key for SSH")
	f.Var(&s.GitKnownHosts, "git-known-hosts", "the host's key, as ssh-keyscan prints it")
	f.Var(&s.GitCA, "git-ca", "the certificate of the host's private authority")

	s.Files.AddFlags(f)
	s.Target.AddFlags(f)

	f.DurationVar(&s.Interval, "interval", time.Minute, "how often to look for a new commit, and at the apps' health")
	f.StringVar(&s.Drift, "drift", Correct, "what to do about drift: correct or report")
	f.DurationVar(&s.DriftInterval, "drift-interval", 10*time.Minute, "how often to look for drift")
	f.DurationVar(&s.DeployTimeout, "deploy-timeout", 30*time.Minute, "how long ARM may take for one template")
	f.DurationVar(&s.HealthTimeout, "health-timeout", 10*time.Minute, "how long a new revision may take to become healthy")
	f.BoolVar(&s.Prune, "prune", false, "delete the apps, jobs and Dapr components that leave the repository")
	f.BoolVar(&s.Approval, "approval", false, "deploy a commit only once someone has approved it")

	f.StringVar(&s.State, "state", "", "where the state is kept: a blob container's `URL`, or a folder")
	f.DurationVar(&s.Lease, "lease", time.Minute, "how long after a replica has died another takes over")

	f.StringVar(&s.PromoteTo, "promote-to", "", "tell later environments what has run healthily here, in the container or folder at this `URL`")
	f.StringVar(&s.PromoteFrom, "promote-from", "", "deploy only what has run healthily in the environment whose --promote-to is this `URL`")
	f.DurationVar(&s.Soak, "soak", time.Hour, "how long it must have run there")

	f.Var(&s.WebhookSecret, "webhook-secret", "the secret of webhooks, which are refused without one")
	f.StringVar(&s.CommitStatus, "commit-status", "", "report on each commit to this kind of `host`: github, gitlab or azure-devops")
	f.Var(&s.StatusToken, "status-token", "the token for that (default: the Git credential)")
}

// AddFlags binds the settings to flags.
func (s *Files) AddFlags(f *pflag.FlagSet) {
	f.StringArrayVar(&s.Parameters, "parameter", nil, "`NAME=VALUE` for each template that has such a parameter; repeat it for more")
	f.StringArrayVar(&s.SecretParameters, "secret-parameter", nil, "`NAME=SECRET`, the same for a secure parameter")
	f.StringArrayVar(&s.Exclude, "exclude", nil, "leave out files and folders that match this `pattern`; repeat it for more")
	f.StringVar(&s.Bicep, "bicep", "bicep", "the Bicep `program`")
	f.BoolVar(&s.Restore, "bicep-restore", false, "let Bicep download modules from public registries")
}

// AddFlags binds the settings to flags.
func (t *Target) AddFlags(f *pflag.FlagSet) {
	f.StringVar(&t.Subscription, "subscription", "", "the subscription's `ID`")
	f.StringVar(&t.ResourceGroup, "resource-group", "", "the `group` to deploy to: its name, or its whole ID")
	f.StringVar(&t.Location, "location", "", "the `region` in which ARM records deployments to the subscription")
}

// Group returns the ID of the resource group, or of the subscription if there is none.
func (t Target) Group() string {
	if t.ResourceGroup == "" {
		return "/subscriptions/" + t.Subscription
	}
	return "/subscriptions/" + t.Subscription + "/resourceGroups/" + t.ResourceGroup
}

// Ref words what the agent follows.
func (s Spec) Ref() string {
	switch {
	case s.Commit != "":
		return "commit " + s.Commit
	case s.Tag != "":
		return "tag " + s.Tag
	default:
		return "branch " + s.Branch
	}
}
