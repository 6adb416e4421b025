package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnyContextBecomesAClusterOfItsOwn(t *testing.T) {
	long := strings.Repeat("x", 100)
	contexts := []string{
		eksContext, strings.Replace(eksContext, "eu-west", "us-east", 1), "gke_acme_europe-west1_prod", "Staging", "_dev", "本番",
		"admin@prod", "admin:prod", "admin-prod", "default/api-example-com:6443/kube:admin", long + "1", long + "2",
	}
	s := siteWith(t, contexts...)
	for _, context := range contexts {
		require.NoError(t, s.save(request{Team: "shop", Context: context}))
	}
	f, err := s.fleet(t.Context())
	require.NoError(t, err)
	require.NoError(t, f.Validate())
	var used []string
	for _, c := range f.Clusters {
		used = append(used, c.Kubernetes.Context)
	}
	assert.ElementsMatch(t, contexts, used)
}

func TestStoredRequestsKeepTheirClustersNames(t *testing.T) {
	s := siteWith(t, "Dev_1", eksContext, "unused")
	for _, file := range []string{"Dev_1/shop", "Dev_1/.DS_Store", eksContext + "/shop"} {
		path := filepath.Join(s.dir, "requests", file)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, nil, 0o644))
	}
	f, err := s.fleet(t.Context())
	require.NoError(t, err)
	require.NoError(t, f.Validate())
	assert.Equal(t, []string{"Dev_1", "arn-aws-eks-eu-west-1-012345678901-cluster-prod-07a8dc89"}, f.Names())
	for _, c := range f.Clusters {
		assert.Contains(t, c.Syncs, "shop")
	}
}

func TestAClusterStaysInTheFleetAfterItsLastRequest(t *testing.T) {
	s := siteWith(t, "dev")
	shop := request{Team: "shop", Context: "dev"}
	require.NoError(t, s.save(shop))
	require.NoError(t, s.withdraw(shop))
	require.NoError(t, s.withdraw(shop), "a second click is not an error")
	f, err := s.fleet(t.Context())
	require.NoError(t, err)
	require.NoError(t, f.Validate())
	assert.Equal(t, []string{"dev"}, f.Names())
	assert.Empty(t, f.Clusters["dev"].Syncs)
}

func TestNoAcceptedTeamNameInvalidatesTheFleet(t *testing.T) {
	s := siteWith(t, "dev")
	for _, team := range []string{"a", "a-all", "a--b", "flux-system", "default", "no", "null", strings.Repeat("x", 30)} {
		require.Regexp(t, teamName, team)
		require.NoError(t, s.save(request{Team: team, Context: "dev"}))
	}
	f, err := s.fleet(t.Context())
	require.NoError(t, err)
	assert.NoError(t, f.Validate())
}
