package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// fluxClusters holds the clusters that already run Flux and that no test is using. Starting a cluster and
// installing Flux costs more than most tests do, so tests that are not about the install take turns on these.
var fluxClusters clusterPool

// clusterPool is a set of idle clusters. It is safe for concurrent use.
type clusterPool struct {
	mu   sync.Mutex
	idle []*lab.Cluster
}

// take removes an idle cluster from the pool. It returns nil if there is none.
func (p *clusterPool) take() *lab.Cluster {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	cluster := p.idle[0]
	p.idle = p.idle[1:]
	return cluster
}

func (p *clusterPool) put(cluster *lab.Cluster) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, cluster)
}

// borrowFluxCluster gives the test sole use of a cluster that runs Flux and nothing else. When the test ends,
// the cluster is emptied and returned to the pool. It is stopped instead if the test failed or emptying it fails.
func (s *scene) borrowFluxCluster(name string) *lab.Cluster {
	cluster := fluxClusters.take()
	if cluster == nil {
		cluster = s.startCluster(name)
		s.installFlux(cluster)
	}
	s.t.Cleanup(func() {
		if s.t.Failed() {
			cluster.Stop()
			return
		}
		if err := emptyCluster(cluster); err != nil {
			s.t.Logf("cluster %s will not be reused: %v", cluster.Name, err)
			cluster.Stop()
			return
		}
		fluxClusters.put(cluster)
	})
	return cluster
}

// installFlux installs Flux with fluxfleet, from a state that is then discarded.
func (s *scene) installFlux(cluster *lab.Cluster) {
	installer := &scene{t: s.t, dir: s.t.TempDir(), repo: s.repo}
	installer.writeFleet(fmt.Sprintf("name: installer\nclusters: {shared: {kubernetes: {kubeconfig: %q}}}\n", cluster.Kubeconfig))
	installer.rollout()
	require.NoError(s.t, emptyCluster(cluster))
}

// emptyCluster deletes everything that tests create, and leaves Flux running.
func emptyCluster(cluster *lab.Cluster) error {
	kubectl := func(line string) (string, error) {
		args := append([]string{"--kubeconfig", cluster.Kubeconfig}, strings.Fields(line)...)
		// The test's own context has ended by the time its cleanups run.
		output, err := exec.CommandContext(context.Background(), "kubectl", args...).CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("kubectl %s: %w\n%s", line, err, output)
		}
		return string(output), nil
	}
	const fluxKinds = "kustomizations,helmreleases,receivers,gitrepositories,ocirepositories,buckets"
	for _, objects := range []string{
		fluxKinds + " --all --all-namespaces", // first, so that Flux does not recreate the rest
		"deployments,replicasets,pods,horizontalpodautoscalers,services --namespace default --field-selector metadata.name!=kubernetes",
		"configmaps,secrets --all-namespaces --field-selector metadata.name!=extension-apiserver-authentication",
		"namespaces --selector kubernetes.io/metadata.name!=default,kubernetes.io/metadata.name!=flux-system," +
			"kubernetes.io/metadata.name!=kube-system,kubernetes.io/metadata.name!=kube-public,kubernetes.io/metadata.name!=kube-node-lease",
	} {
		if _, err := kubectl("delete --timeout 1m " + objects); err != nil {
			return err
		}
	}
	left, err := kubectl("get --all-namespaces --output name " + fluxKinds)
	if err != nil {
		return err
	}
	if left != "" {
		return errors.New("a reconciliation that was in progress recreated " + left)
	}
	return nil
}
