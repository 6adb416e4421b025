package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// requestTimeout is also how long a silent cluster takes to be called unreachable.
const requestTimeout = 15 * time.Second

// Cluster implements cluster.Cluster.
type Cluster struct {
	Client   dynamic.Interface
	config   *rest.Config
	resolved *stacks.Resolved
}

// New reads a kubeconfig, from a path, from its text, or else where kubectl would. It uses no
// network, and its errors are mistakes in the input.
func New(r *stacks.Resolved, from fleetstack.Kubeconfig, env environ.Vars) (*Cluster, error) {
	contextName := from.Context
	kubeconfig, err := loadKubeconfig(cmp.Or(from.Path, env["KUBECONFIG"]), from.Text)
	if err != nil {
		return nil, problem.List{{Path: problem.Path{"kubeconfig"}, Message: err.Error()}}
	}
	contexts := slices.Collect(maps.Keys(kubeconfig.Contexts))
	if contextName == "" && kubeconfig.CurrentContext == "" {
		return nil, problem.Errorf("the kubeconfig has no current context; name one under context: %s", problem.Suggest("", contexts))
	} else if contextName != "" && kubeconfig.Contexts[contextName] == nil {
		return nil, problem.List{{
			Path:    problem.Path{"context"},
			Message: fmt.Sprintf("the kubeconfig has no context %q; %s", contextName, problem.Suggest(contextName, contexts)),
		}}
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, contextName, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	var client dynamic.Interface
	if err == nil {
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if exec := config.ExecProvider; exec != nil { // before its own, which win
				exec.Env = append([]clientcmdapi.ExecEnvVar{{Name: name, Value: env[name]}}, exec.Env...)
			}
		}
		config.Timeout, config.QPS, config.WarningHandler = requestTimeout, -1, rest.NoWarnings{}
		client, err = dynamic.NewForConfig(config)
	}
	if err != nil {
		return nil, problem.Errorf("the kubeconfig cannot be used: %v; try it with kubectl", err)
	}
	return &Cluster{Client: client, config: config, resolved: r}, nil
}

func loadKubeconfig(path, text string) (kubeconfig *clientcmdapi.Config, err error) {
	if text != "" {
		kubeconfig, err = clientcmd.Load([]byte(text))
	} else {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.ExplicitPath, rules.MigrationRules = path, nil
		kubeconfig, err = rules.Load()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no file %s; create it or correct the path", path)
	} else if err != nil { // its text may quote a token
		return nil, errors.New("this cannot be read as a kubeconfig; try it with `kubectl config view`")
	}
	return kubeconfig, nil
}

// Identify returns the UID of kube-system, or nothing to an account that may not read it.
func (k *Cluster) Identify(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespaces := schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	system, err := k.Client.Resource(namespaces).Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err):
		return "", nil
	case apierrors.IsUnauthorized(err):
		return "", errors.New("it refuses our credentials; sign in again")
	case err != nil:
		return "", err
	}
	return string(system.GetUID()), nil
}

// HealthCheck looks at the controllers, the sources, and each kustomization with all that is nested in it.
func (k *Cluster) HealthCheck(want health.Want) health.Check { return k.newGate(want).look }

func (k *Cluster) newGate(want health.Want) *gate {
	return &gate{client: k.Client, want: want, asked: map[ref]string{}, firstSeen: map[ref]int{}}
}

// isAdmin reports whether the account may do anything. If that cannot be told, it may.
func (k *Cluster) isAdmin(ctx context.Context) bool {
	reviews := schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews"}
	review, err := k.Client.Resource(reviews).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
		"spec": map[string]any{"resourceAttributes": map[string]any{"group": "*", "resource": "*", "verb": "*"}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return true
	}
	allowed, _, _ := unstructured.NestedBool(review.Object, "status", "allowed")
	return allowed
}
