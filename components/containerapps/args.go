package containerapps

import (
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// AgentArgs are the arguments of NewAgent.
//
// A field that names a Key Vault secret takes the secret's resource ID: the vault's ID followed by /secrets/NAME.
// The agent is granted access to that one secret, and reads it at each sync. The vault must use Azure RBAC.
type AgentArgs struct {
	// Environment is the resource ID of the Container Apps environment. The agent, its identity and its
	// storage account are created in the environment's resource group.
	Environment pulumi.StringInput
	// ResourceGroup is the ID of the group that templates are deployed to. The environment's own group is
	// refused, since a commit could then change the agent.
	ResourceGroup pulumi.StringInput
	// Image is the agent's container image. None is published: build cmd/fluxfleet-agent/Dockerfile.
	Image pulumi.StringInput
	// Registry is the resource ID of the Azure container registry that holds the image, unless that is public.
	Registry pulumi.StringInput

	// Git is where the templates are.
	Git Git
	// Parameters are passed to each template that declares their names. A value that Pulumi marks as secret is
	// stored as a secret of the app, and is passed only to secure parameters.
	Parameters pulumi.Map
	// Exclude are patterns of files and folders to leave out.
	Exclude []string
	// BicepRestore lets Bicep download modules from public registries.
	BicepRestore bool

	// Users lists who may use the status page and the API, as lines of NAME ROLE[,ROLE] TOKEN. It is stored as a secret.
	Users pulumi.StringInput
	// External exposes the page and the API to anything that can reach the environment. By default only the
	// environment's own apps can reach them.
	External bool

	// Interval is how often to check for a new commit (default 1m), and DriftInterval how often to check for
	// drift (default 10m).
	Interval, DriftInterval time.Duration
	// DeployTimeout is how long ARM may take to deploy one template (default 30m), and HealthTimeout how long a
	// revision may take to become healthy (default 10m).
	DeployTimeout, HealthTimeout time.Duration
	// ReportDrift only reports drift. By default drift is corrected.
	ReportDrift bool
	// Prune deletes the apps, jobs and Dapr components that are removed from the repository.
	Prune bool
	// Approval holds each commit back until someone approves it.
	Approval bool

	// PromoteFrom is the Promotion output of an earlier environment's agent. A commit is deployed here only after
	// it has been healthy there for Soak (default 1h).
	PromoteFrom pulumi.StringInput
	Soak        time.Duration

	// WebhookSecret names the Key Vault secret with which the Git host authenticates its webhooks.
	WebhookSecret pulumi.StringInput
	// CommitStatus is the kind of Git host to post commit statuses to: github, gitlab or azure-devops.
	CommitStatus string
	// StatusToken names the Key Vault secret with the token for commit statuses. The default is the Git credential.
	StatusToken pulumi.StringInput

	// AppsOnly grants Container Apps Contributor and Container Apps Jobs Contributor on the resource group,
	// instead of Contributor. Templates can then deploy only apps and jobs.
	AppsOnly bool
	// Identities are the resource IDs of managed identities that templates may attach to their apps.
	Identities pulumi.StringArray
}

// Git is a folder in a repository. Azure DevOps over HTTPS needs no credential, because the agent signs in with its
// managed identity.
type Git struct {
	// URL is the clone URL, for HTTPS or SSH.
	URL pulumi.StringInput
	// Branch, Tag and Commit are mutually exclusive. The default is the branch main.
	Branch, Tag, Commit string
	// Path is the folder. The default is the whole repository.
	Path string
	// Username goes with Password. The default works with a GitHub, GitLab or Azure DevOps token.
	Username string
	// Password, SSHKey, KnownHosts and CA each name a Key Vault secret.
	Password, SSHKey, KnownHosts, CA pulumi.StringInput
}
