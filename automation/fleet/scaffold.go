package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Scaffold says what a first fleet file is made from.
type Scaffold struct {
	// Name is the fleet's, and is made fit for that.
	Name string
	// Kubeconfig is a file's path. The default is the one that kubectl would use.
	Kubeconfig string
	// Contexts are those to take. If there are several, the first is rolled out first and without an
	// approval. The default is one for each server: the first by name.
	Contexts []string
	// Git, Branch and Path say what the clusters pull. Without Git they only get Flux.
	Git, Branch, Path string
}

// File returns the text of a fleet file. A kubeconfig does not say which clusters are production, so every
// cluster waits for an approval unless the caller has put it first in Contexts.
func (s Scaffold) File() (string, error) {
	contexts, err := s.contexts()
	if err != nil {
		return "", err
	}
	sync := fmt.Sprintf("defaults:\n  syncs:\n    platform:\n      git: {url: %s, branch: %s}\n      kustomizations:\n        all: {path: %s, prune: true}\n",
		flow(cmp.Or(s.Git, "https://git.example.com/acme/platform")), flow(cmp.Or(s.Branch, "main")), flow(cmp.Or(s.Path, ".")))
	if s.Git == "" {
		sync = "# The clusters only get Flux, until this says what they pull:\n# " + strings.ReplaceAll(strings.TrimSpace(sync), "\n", "\n# ") + "\n"
	} else if url, err := address.Git(s.Git); err != nil {
		return "", problem.Errorf("--git: %v", err)
	} else if strings.HasPrefix(url, "ssh://") {
		sync = strings.Replace(sync, "}\n", ", sshKey: {file: deploy-key}, knownHosts: {file: known_hosts}}\n", 1)
	}

	var file strings.Builder
	fmt.Fprintf(&file, "name: %s\n\n%s\nclusters:\n", flow(fitName(s.Name, "fleet")), sync)
	taken := map[string]bool{}
	for i, context := range contexts {
		base := fitName(context[strings.LastIndex(context, "/")+1:], "cluster") // as of an EKS cluster's ARN
		name := base
		for n := 2; taken[strings.ToLower(name)]; n++ {
			name = fmt.Sprint(base, "-", n)
		}
		taken[strings.ToLower(name)] = true
		way := "context: " + flow(context)
		if s.Kubeconfig != "" {
			way = "kubeconfig: " + flow(s.Kubeconfig) + ", " + way
		}
		wave := "rest"
		if i == 0 && len(s.Contexts) > 1 && len(contexts) > 1 {
			wave = "first"
		}
		fmt.Fprintf(&file, "  %s:\n    labels: {wave: %s}\n    kubernetes: {%s}\n", flow(name), wave, way)
	}
	file.WriteString("\n# Clusters with the label `wave: first` change without an approval. Give it to those for development.")
	file.WriteString("\nwaves:\n  - {name: first, select: wave=first}\n  - {name: rest, select: wave=rest, approval: true}\n")
	return file.String(), nil
}

func (s Scaffold) contexts() ([]string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = s.Kubeconfig, nil
	config, err := rules.Load()
	if err != nil { // its text may quote a token
		return nil, problem.Errorf("the kubeconfig is missing or cannot be read; try `kubectl config view`, or name another with --kubeconfig")
	}
	all := slices.Sorted(maps.Keys(config.Contexts))
	if len(all) == 0 {
		return nil, problem.Errorf("the kubeconfig has no context; get a cluster's credentials first, or name another with --kubeconfig")
	}
	for _, name := range s.Contexts {
		if context := config.Contexts[name]; context == nil {
			return nil, problem.Errorf("the kubeconfig has no context %q; %s", name, problem.Suggest(name, all))
		} else if config.Clusters[context.Cluster] == nil {
			return nil, problem.Errorf("the context %s names no cluster of the kubeconfig; get its credentials again", name)
		}
	}
	if len(s.Contexts) > 0 {
		all = s.Contexts
	}
	servers := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		context := config.Contexts[name]
		if context == nil || config.Clusters[context.Cluster] == nil || servers[config.Clusters[context.Cluster].Server] {
			return true
		}
		servers[config.Clusters[context.Cluster].Server] = true
		return false
	}), nil
}

var unfit = regexp.MustCompile(`[^\w.-]+`)

func fitName(text, otherwise string) string {
	return fmt.Sprintf("%.80s", cmp.Or(strings.Trim(unfit.ReplaceAllString(text, "-"), "-_."), otherwise))
}

// flow quotes text if it needs that inside braces.
func flow(text string) string {
	list, _ := yaml.Marshal(&yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}}})
	return string(list[1 : len(list)-len("]\n")])
}
