package docs

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"
	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/portal"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/components/containerapps"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/fluxtest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// resource is a stand-in for any resource of the reader's own program.
type resource struct {
	id                      string
	URL, CloneURL, Password pulumi.StringInput
}

func (r resource) ID() pulumi.StringInput { return pulumi.String(r.id) }

func program(ctx *pulumi.Context) error {
	repo, vpc := resource{CloneURL: pulumi.String("https://example.com/platform")}, resource{id: "vpc-1"}
	install, err := flux.NewInstall(ctx, "flux", &flux.InstallArgs{Version: "2.9.5"})
	if err != nil {
		return err
	}
	_, err = flux.NewSync(ctx, "platform", &flux.SyncArgs{
		Install: install,
		Syncs: gitops.Syncs{"platform": {
			Git:            &gitops.Git{URL: repo.CloneURL, Branch: "main"},
			Kustomizations: map[string]gitops.Kustomization{"apps": {Path: "apps", Prune: true}},
			Values:         pulumi.Map{"vpc_id": vpc.ID(), "replicas": pulumi.Int(3)},
		}},
	})
	return err
}

func TestComponentsPageExampleRegistersWhatItSays(t *testing.T) {
	stack := fluxtest.Run(t, program)
	values, apps := stack.Object("ConfigMap", "platform-values"), stack.Object("Kustomization", "platform-apps")
	assert.Equal(t, "vpc-1", values.Get("data.vpc_id"))                   // what was registered
	assert.True(t, apps.After(stack.Object("GitRepository", "platform"))) // in which order
	assert.Empty(t, stack.Exposing("hunter2"))                            // what is not secret
}

// The remaining snippets are compiled, but not run.
var _ = []any{rollouts, embedding, controllers, imageObjects, markers, agent, promotion}

func rollouts(ctx context.Context, show func(rollout.Event)) error {
	f, err := fleet.Load("fleet.yaml") // or build a fleet.Fleet from your own database
	if err != nil {
		return err
	}
	driver, err := rollout.Open(ctx, f, rollout.Options{OnEvent: show})
	if err != nil {
		return err
	}
	defer driver.Close()
	_, err = driver.Rollout(ctx, rollout.Request{})
	return err
}

func embedding(ctx context.Context, mux *http.ServeMux, whoIsThis func(*http.Request, string) (portal.Identity, bool), fromDatabase func(context.Context) (*fleet.Fleet, error)) error {
	p := portal.New(portal.Options{Identify: whoIsThis}) // func(*http.Request, fleet string) (portal.Identity, bool)
	defer p.Close()
	if err := p.Add(ctx, portal.Fleet{Load: fromDatabase, Watch: time.Minute}); err != nil {
		return err
	}
	mux.Handle("/deploy/", http.StripPrefix("/deploy", p))
	return nil
}

func controllers(ctx *pulumi.Context, syncs gitops.Syncs) (*flux.Install, error) {
	args := flux.InstallArgs{Version: "2.9.5"}.WithControllersFor(syncs)
	install, err := flux.NewInstall(ctx, "flux", &args)
	return install, err
}

func imageObjects(ctx *pulumi.Context, repository resource) (err error) {
	_, err = flux.NewImageAutomation(ctx, "shop", &flux.ImageAutomationArgs{
		Images:       gitops.Images{"app": {Repository: repository.URL, SemVer: "1.x"}},
		ImageUpdates: &gitops.ImageUpdates{Branch: "main", Path: "apps"},
		Source:       "flux-system",
	})
	return err
}

func markers() (pulumi.StringMap, error) {
	annotations, err := flux.Markers(map[string]string{"spec.template.spec.containers[name=app].image": "flux-system:app"})
	return annotations, err
}

func agent(ctx *pulumi.Context, settings *config.Config, environment, shopGroup, registry, database resource) (*containerapps.Agent, error) {
	agent, err := containerapps.NewAgent(ctx, "prod", &containerapps.AgentArgs{
		Environment:   environment.ID(),
		ResourceGroup: shopGroup.ID(), // where the templates are deployed
		Image:         pulumi.String("acme.azurecr.io/fluxfleet-agent:1"),
		Registry:      registry.ID(),
		Users:         settings.RequireSecret("users"), // lines of NAME ROLE[,ROLE] TOKEN
		Git:           containerapps.Git{URL: pulumi.String("https://dev.azure.com/acme/shop/_git/shop"), Path: "apps"},
		Parameters:    pulumi.Map{"environmentId": environment.ID(), "dbPassword": database.Password},
	})
	return agent, err
}

func promotion(prodArgs *containerapps.AgentArgs, dev *containerapps.Agent) {
	prodArgs.PromoteFrom, prodArgs.Soak = dev.Promotion, 4*time.Hour
}
