package main

import (
	"context"
	"html/template"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// site stores each request as an empty file, requests/CLUSTER/TEAM. A real site would use a database.
type site struct {
	repository, kubeconfig, dir string
	clusters                    []string
}

var form = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en"><title>Platform</title>
<h1>Request your team's workloads on a cluster</h1>
<form method="post">
  <label>Team <input name="team" required></label>
  <label>Cluster <select name="cluster">{{range .}}<option>{{.}}{{end}}</select></label>
  <button>Request</button>
</form>
<p><a href="deploy/">Rollouts</a></p>`))

func (s *site) showForm(w http.ResponseWriter, _ *http.Request) { _ = form.Execute(w, s.clusters) }

var teamName = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,28}[a-z0-9])?$`)

func (s *site) saveRequest(w http.ResponseWriter, r *http.Request) {
	team, cluster := r.FormValue("team"), r.FormValue("cluster")
	if !teamName.MatchString(team) || !slices.Contains(s.clusters, cluster) {
		http.Error(w, "name the team with lower-case letters, digits and hyphens, and choose a listed cluster", http.StatusBadRequest)
		return
	}
	folder := filepath.Join(s.dir, "requests", cluster)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if err := os.WriteFile(filepath.Join(folder, team), nil, 0o644); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	http.Redirect(w, r, "/deploy/", http.StatusSeeOther)
}

// fleet builds the fleet from the requests. User input is used only in literal values, never in a reference,
// a kubeconfig or a gate, which would let users read this machine's files or run its commands.
func (s *site) fleet(context.Context) (*fleet.Fleet, error) {
	f := &fleet.Fleet{
		Name: "teams", Dir: s.dir, Backend: "file://state", Clusters: map[string]stacks.Cluster{},
		Waves: []fleet.Wave{{Name: "requests", Approval: true}},
	}
	for _, cluster := range s.clusters {
		teams, err := os.ReadDir(filepath.Join(s.dir, "requests", cluster))
		if os.IsNotExist(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		syncs := gitops.Syncs{}
		for _, team := range teams {
			syncs[team.Name()] = gitops.Sync{
				Git:            &gitops.Git{URL: pulumi.String(s.repository)},
				Kustomizations: map[string]gitops.Kustomization{"all": {Path: "teams/" + team.Name(), Prune: true}},
				Values:         pulumi.Map{"team": pulumi.String(team.Name())},
			}
		}
		f.Clusters[cluster] = stacks.Cluster{Kubernetes: &stacks.Kubernetes{Kubeconfig: pulumi.String(s.kubeconfig), Context: cluster}, Syncs: syncs}
	}
	return f, nil
}
