package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// fleet builds the fleet from the requests.
func (s *site) fleet(context.Context) (*fleet.Fleet, error) {
	teamsByContext, err := s.teamsByContext()
	if err != nil {
		return nil, err
	}
	f := &fleet.Fleet{
		Name: "teams", Dir: s.dir, Backend: "file://state", Clusters: map[string]stacks.Cluster{},
		Waves: []fleet.Wave{{Name: "requests", Approval: true}},
	}
	for context, teams := range teamsByContext {
		f.Clusters[clusterName(context)] = s.cluster(context, teams)
	}
	return f, nil
}

// cluster describes a cluster with a sync for each team. User input is used only in literal values, never in a reference,
// a kubeconfig or a gate, which would let users read this machine's files or run its commands.
func (s *site) cluster(context string, teams []string) stacks.Cluster {
	syncs := gitops.Syncs{}
	for _, team := range teams {
		syncs[team] = gitops.Sync{
			Git:            &gitops.Git{URL: pulumi.String(s.repository)},
			Kustomizations: map[string]gitops.Kustomization{"all": {Path: "teams/" + team, Prune: true}},
			Values:         pulumi.Map{"team": pulumi.String(team)},
		}
	}
	return stacks.Cluster{Kubernetes: &stacks.Kubernetes{Kubeconfig: pulumi.String(s.kubeconfig), Context: context}, Syncs: syncs}
}

var (
	validClusterName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,89}$`)
	word             = regexp.MustCompile(`[A-Za-z0-9]+`)
)

// clusterName returns the fleet's name for a context. One that is not a valid name, such as an EKS ARN, is reduced to its
// words and a hash that keeps it unique. The state is stored under this name, so it must never change.
func clusterName(context string) string {
	if validClusterName.MatchString(context) {
		return context
	}
	words := strings.Join(word.FindAllString(context, -1), "-")
	return strings.TrimPrefix(fmt.Sprintf("%.80s-%.4x", words, sha256.Sum256([]byte(context))), "-")
}
