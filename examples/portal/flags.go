package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
)

// site holds the settings from the command line.
type site struct {
	repository, kubeconfig, dir, port string
	// contexts are the kubeconfig contexts of the clusters that teams may request.
	contexts []string
}

// newSite parses and checks the flags. An error in them would otherwise show only after a request, and block every team.
func newSite(args []string) (*site, error) {
	s := new(site)
	flags := flag.NewFlagSet("portal", flag.ExitOnError)
	flags.StringVar(&s.repository, "repository", "", "the Git repository, with a folder teams/NAME for each team")
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "the kubeconfig, relative to -dir; the default is kubectl's")
	flags.StringVar(&s.dir, "dir", ".", "the folder for the requests and the state")
	flags.StringVar(&s.port, "port", "8080", "the port, on loopback")
	clusters := flags.String("clusters", "", "the comma-separated kubeconfig contexts that teams may request")
	_ = flags.Parse(args) // it exits on an error

	for context := range strings.SplitSeq(*clusters, ",") {
		context = strings.TrimSpace(context)
		if context != "" && !slices.Contains(s.contexts, context) {
			s.contexts = append(s.contexts, context)
		}
	}
	switch {
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; write a list without spaces, as in -clusters dev,prod", flags.Arg(0))
	case len(s.contexts) == 0:
		return nil, errors.New("-clusters is missing; list the kubeconfig contexts that teams may request, as in -clusters dev,prod")
	case s.repository == "":
		return nil, errors.New("-repository is missing; give the URL of a Git repository")
	}
	if err := s.cluster(s.contexts[0], []string{"example"}).Validate("example"); err != nil {
		return nil, fmt.Errorf("-repository: %w", err)
	}
	if err := s.checkKubeconfig(); err != nil {
		return nil, err
	}
	if err := checkFolders(s.contexts); err != nil {
		return nil, fmt.Errorf("-clusters: %w; use `kubectl config rename-context`", err)
	}
	return s, nil
}

// checkKubeconfig checks that the kubeconfig has each context. It looks for the file where fluxfleet does.
func (s *site) checkKubeconfig() error {
	path := s.kubeconfig
	if rest, isInHome := strings.CutPrefix(path, "~/"); isInHome {
		home, _ := os.UserHomeDir() // without one, the file is reported as missing
		path = filepath.Join(home, rest)
	} else if path != "" && !filepath.IsAbs(path) {
		path = filepath.Join(s.dir, path)
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	config, err := rules.Load()
	if err != nil { // the error is left out, because it may quote a token
		return fmt.Errorf("-kubeconfig: %q is missing or invalid; check it with `kubectl config view`", rules.GetDefaultFilename())
	}
	for _, context := range s.contexts {
		if config.Contexts[context] == nil {
			return fmt.Errorf("-clusters: the kubeconfig has no context %q; separate names with commas, and choose from %q",
				context, slices.Sorted(maps.Keys(config.Contexts)))
		}
	}
	return nil
}
