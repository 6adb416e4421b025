package kube

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// restConfig returns the connection settings of a kubeconfig's context. Its errors are problems in the description.
func restConfig(from fleetstack.Kubeconfig, env environ.Vars) (*rest.Config, error) {
	kubeconfig, err := loadKubeconfig(cmp.Or(from.Path, env["KUBECONFIG"]), from.Text)
	if err != nil {
		return nil, problem.List{{Path: problem.Path{"kubeconfig"}, Message: err.Error()}}
	}
	contexts := slices.Collect(maps.Keys(kubeconfig.Contexts))
	if from.Context == "" && kubeconfig.CurrentContext == "" {
		return nil, problem.Errorf("the kubeconfig has no current context, so context must be set; %s", problem.Suggest("", contexts))
	}
	if from.Context != "" && kubeconfig.Contexts[from.Context] == nil {
		return nil, problem.List{{
			Path:    problem.Path{"context"},
			Message: fmt.Sprintf("the kubeconfig has no context %q; %s", from.Context, problem.Suggest(from.Context, contexts)),
		}}
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, from.Context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, unusableKubeconfig(err)
	}

	if plugin := config.ExecProvider; plugin != nil {
		// The variables that the kubeconfig sets for its credential plugin stay last, so they take precedence.
		for _, name := range slices.Sorted(maps.Keys(env)) {
			plugin.Env = append([]clientcmdapi.ExecEnvVar{{Name: name, Value: env[name]}}, plugin.Env...)
		}
	}
	config.QPS = -1 // the connection's throttle.Servers limits the requests, and their time
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

func unusableKubeconfig(cause error) error {
	return problem.Errorf("the kubeconfig cannot be used: %v; check it with kubectl", cause)
}

// loadKubeconfig parses text or, if that is empty, the file at path or, if that is empty too, kubectl's default files.
func loadKubeconfig(path, text string) (kubeconfig *clientcmdapi.Config, err error) {
	if text != "" {
		kubeconfig, err = clientcmd.Load([]byte(text))
	} else {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.ExplicitPath = path
		rules.MigrationRules = nil
		kubeconfig, err = rules.Load()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no file %s; create it or correct the path", path)
	}
	if err != nil {
		// The parser's error is left out, because it may quote a token.
		return nil, errors.New("this cannot be read as a kubeconfig; check it with `kubectl config view`")
	}
	return kubeconfig, nil
}
