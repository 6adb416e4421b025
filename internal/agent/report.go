package agent

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/agent/commitstatus"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/trust"
)

// statuses word each phase. They hold no cause: more people see a repository than may sign in here.
// Verifying and Drifted change nothing about the commit.
var statuses = map[agentstate.Phase]commitstatus.Status{
	agentstate.Invalid:   {State: commitstatus.Failure, Description: "The templates have mistakes; nothing was deployed"},
	agentstate.Soaking:   {State: commitstatus.Pending, Description: "Waiting for the earlier environment"},
	agentstate.Waiting:   {State: commitstatus.Pending, Description: "Waiting for an approval"},
	agentstate.Scheduled: {State: commitstatus.Pending, Description: "Waiting to be deployed"},
	agentstate.Deploying: {State: commitstatus.Pending, Description: "Deploying"},
	agentstate.Healthy:   {State: commitstatus.Success, Description: "Deployed and healthy"},
	agentstate.Unhealthy: {State: commitstatus.Failure, Description: "Deployed, but not healthy"},
	agentstate.Failed:    {State: commitstatus.Failure, Description: "The deployment failed"},
}

// report tells the Git host what it has not heard yet. A failure holds nothing up, and the next sync tries again.
func (p *pass) report(ctx context.Context) {
	if p.spec.CommitStatus == "" {
		return
	}
	for _, r := range releases(p.State) {
		status, worded := statuses[r.Phase]
		retrying := r.Phase == agentstate.Deploying && r.Failures > 0
		// GitLab refuses to go from pending to pending.
		same := r.Reported == r.Phase || p.spec.CommitStatus == commitstatus.GitLab && r.Reported != "" && statuses[r.Reported].State == status.State
		if !worded || retrying || same {
			continue
		}
		status.Commit, status.Name = r.Commit, p.spec.Name
		err := p.post(ctx, status)
		if err == nil {
			err = p.write(ctx, func(s *agentstate.State) {
				for _, stored := range releases(s) {
					if stored.Commit == r.Commit {
						stored.Reported = r.Phase
					}
				}
			})
		}
		if err != nil && ctx.Err() == nil {
			p.log.Warn("the commit status was not set", "commit", r.Commit, "error", p.mask(err.Error()))
		}
	}
}

func (p *pass) post(ctx context.Context, status commitstatus.Status) error {
	repository, err := commitstatus.New(p.spec.CommitStatus, p.spec.Repository)
	if err != nil {
		return err
	}
	secret := cmp.Or(p.spec.StatusToken, p.spec.GitPassword)
	login := commitstatus.Login{Entra: secret == ""}
	if login.Entra {
		login.Token, err = p.azure.Token(ctx, arm.DevOpsScope)
	} else {
		login.Token, err = p.secret(ctx, secret)
	}
	if err != nil {
		return fmt.Errorf("signing in: %w", err)
	}
	client, err := trust.Client(p.remote.CA)
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	return repository.Post(ctx, client, login, status)
}
