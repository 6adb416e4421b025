package containerapps

import (
	"fmt"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/azure"
)

// refuseOwnGroup fails if templates would be deployed to the environment's resource group. The agent's app,
// identity and storage are there, and its role on the target would let a commit change them. An ID that is
// malformed passes, since the check of its own field reports it.
func refuseOwnGroup(environment, group string) error {
	own, environmentErr := azure.Parse(environment, environmentType)
	target, groupErr := normalGroup(group)
	if environmentErr == nil && groupErr == nil && strings.EqualFold(target, groupOf(own)) {
		return fmt.Errorf("%s is the environment's resource group, which holds the agent, so a commit could change the agent itself; "+
			"create another group for what the templates deploy, and give its ID", own.Group)
	}
	return nil
}

// withGuardedGroup returns a copy of the arguments whose ResourceGroup fails as soon as outputs show that it is
// the agent's own. The app and the role on the group both wait for that field, so neither is then registered.
func (a *AgentArgs) withGuardedGroup() *AgentArgs {
	_, environmentKnown := input.Literal(a.Environment)
	_, groupKnown := input.Literal(a.ResourceGroup)
	if environmentKnown && groupKnown {
		// validate has compared them.
		return a
	}
	guarded := *a
	guarded.ResourceGroup = input.Combine(pulumi.StringArray{a.Environment, a.ResourceGroup}, func(ids []string) (string, error) {
		environment, group := ids[0], ids[1]
		if err := refuseOwnGroup(environment, group); err != nil {
			return "", fmt.Errorf("resourceGroup: %w", err)
		}
		return group, nil
	}).(pulumi.StringOutput)
	return &guarded
}

// groupOf returns the ID of a resource's group.
func groupOf(id azure.ID) string {
	return "/subscriptions/" + id.Subscription + "/resourceGroups/" + id.Group
}
