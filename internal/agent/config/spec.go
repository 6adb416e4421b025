// Package config holds the agent's settings, their flags and their validation. The agent shares it with the
// Pulumi component that deploys the agent.
package config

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

// Spec holds the settings of one agent. The usage texts in AddFlags describe each field.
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

// Files holds the settings for loading templates, and the parameters that are passed to them.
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
	f.StringVar(&s.Tag, "tag", "", "the tag to follow, instead of a branch")
	f.StringVar(&s.Commit, "commit", "", "the full `hash` of a commit to pin the environment to")
	f.StringVar(&s.Path, "path", ".", "the `folder`, or file, in the repository")
	f.StringVar(&s.GitUsername, "git-username", "git", "the user `name` that goes with --git-password")
	f.Var(&s.GitPassword, "git-password", "a token or password for HTTPS")
	f.Var(&s.GitSSHKey, "git-ssh-key", "a private key for SSH")
	f.Var(&s.GitKnownHosts, "git-known-hosts", "the Git host's public key, as ssh-keyscan prints it")
	f.Var(&s.GitCA, "git-ca", "the certificate of the private CA that signed the Git host's certificate")

	s.Files.AddFlags(f)
	s.Target.AddFlags(f)

	f.DurationVar(&s.Interval, "interval", time.Minute, "how often to check for a new commit and to check the apps' health")
	f.StringVar(&s.Drift, "drift", Correct, "what to do about drift: correct or report")
	f.DurationVar(&s.DriftInterval, "drift-interval", 10*time.Minute, "how often to check for drift")
	f.DurationVar(&s.DeployTimeout, "deploy-timeout", 30*time.Minute, "how long ARM may take to deploy one template")
	f.DurationVar(&s.HealthTimeout, "health-timeout", 10*time.Minute, "how long a new revision may take to become healthy")
	f.BoolVar(&s.Prune, "prune", false, "delete the apps, jobs and Dapr components that are removed from the repository")
	f.BoolVar(&s.Approval, "approval", false, "deploy a commit only once someone has approved it")

	f.StringVar(&s.State, "state", "", "where the state is kept: a blob container's `URL`, or a folder")
	f.DurationVar(&s.Lease, "lease", time.Minute, "the lease duration: how long after a replica dies another can take over")

	f.StringVar(&s.PromoteTo, "promote-to", "", "publish which commits have been healthy here, for later environments, in the blob container or folder at this `URL`")
	f.StringVar(&s.PromoteFrom, "promote-from", "", "deploy only commits that have been healthy in the environment whose --promote-to is this `URL`")
	f.DurationVar(&s.Soak, "soak", time.Hour, "how long a commit must have been healthy in the --promote-from environment")

	f.Var(&s.WebhookSecret, "webhook-secret", "the secret that authenticates webhooks; without it, all webhooks are rejected")
	f.StringVar(&s.CommitStatus, "commit-status", "", "post commit statuses to this kind of Git `host`: github, gitlab or azure-devops")
	f.Var(&s.StatusToken, "status-token", "the token for posting commit statuses (default: the Git credential)")
}

// AddFlags binds the settings to flags.
func (s *Files) AddFlags(f *pflag.FlagSet) {
	f.StringArrayVar(&s.Parameters, "parameter", nil, "`NAME=VALUE` for each template that has such a parameter; repeat it for more")
	f.StringArrayVar(&s.SecretParameters, "secret-parameter", nil, "`NAME=SECRET` for each template that has such a secure parameter; repeat it for more")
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

// ID returns the ID of the resource group, or of the subscription if there is no resource group.
func (t Target) ID() string {
	if t.ResourceGroup == "" {
		return "/subscriptions/" + t.Subscription
	}
	return "/subscriptions/" + t.Subscription + "/resourceGroups/" + t.ResourceGroup
}

// Ref describes what the agent follows, such as "branch main".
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
