package containerapps

import (
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// AgentArgs are the arguments of NewAgent.
//
// A field that names a Key Vault secret takes its resource ID: that of the vault, then /secrets/NAME. The
// agent may read that one secret, and does so at each sync. The vault must use Azure's roles.
type AgentArgs struct {
	// Environment is the resource ID of the Container Apps environment. The agent, its identity and its
	// storage account go into that one's resource group.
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
	// Parameters go to each template that declares their names. One that Pulumi knows to be secret is kept
	// as a secret of the app, and is given only to secure parameters.
	Parameters pulumi.Map
	// Exclude are patterns of files and folders to leave out.
	Exclude []string
	// BicepRestore lets Bicep download modules from public registries.
	BicepRestore bool

	// Users is who may use the page and the API: lines of NAME ROLE[,ROLE] TOKEN. It is kept secret.
	Users pulumi.StringInput
	// External opens them to whatever can reach the environment. Otherwise only its own apps can.
	External bool

	// Interval is how often to look for a commit (1m), and DriftInterval how often for drift (10m).
	Interval, DriftInterval time.Duration
	// DeployTimeout is how long ARM may take for a template (30m), and HealthTimeout how long a revision
	// may take to become healthy (10m).
	DeployTimeout, HealthTimeout time.Duration
	// ReportDrift leaves drift as it is. Otherwise it is corrected.
	ReportDrift bool
	// Prune deletes the apps, jobs and Dapr components that leave the repository.
	Prune bool
	// Approval holds each commit back until someone approves it.
	Approval bool

	// PromoteFrom is the Promotion of an earlier environment's agent. Only what has run healthily there for
	// Soak (1h) is deployed here.
	PromoteFrom pulumi.StringInput
	Soak        time.Duration

	// WebhookSecret names the Key Vault secret that the Git host's webhooks prove.
	WebhookSecret pulumi.StringInput
	// CommitStatus is the kind of host to report to: github, gitlab or azure-devops.
	CommitStatus string
	// StatusToken names the Key Vault secret for that, if the Git credential will not do.
	StatusToken pulumi.StringInput

	// AppsOnly grants Container Apps Contributor and Container Apps Jobs Contributor on the group, in place
	// of Contributor. Templates can then deploy nothing else.
	AppsOnly bool
	// Identities are the resource IDs of managed identities that templates may attach to their apps.
	Identities pulumi.StringArray
}

// Git is a folder in a repository. Azure DevOps over HTTPS needs no credential: the agent signs in as itself.
type Git struct {
	// URL is the clone URL, for HTTPS or SSH.
	URL pulumi.StringInput
	// Branch (main), Tag and Commit exclude each other.
	Branch, Tag, Commit string
	// Path is the folder. The default is the whole repository.
	Path string
	// Username goes with Password. The default suits a token of GitHub, GitLab or Azure DevOps.
	Username string
	// Password, SSHKey, KnownHosts and CA each name a Key Vault secret.
	Password, SSHKey, KnownHosts, CA pulumi.StringInput
}
