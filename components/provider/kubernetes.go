package provider

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

// namesCluster reports whether a component's inputs say how to reach its cluster.
func namesCluster(values property.Map) bool {
	context := values.Get("context")
	return !values.Get("kubeconfig").IsNull() || context.IsString() && context.AsString() != ""
}

const clusterIdentifier = "clusterIdentifier"

// providerFlags are the settings of a Kubernetes provider that must be true.
func providerFlags() []string {
	return []string{"enableConfigMapMutable", "enableSecretMutable", "upsertExistingObjects"}
}

// checkGivenProvider refuses a Kubernetes provider that lacks the settings of flux.NewProvider, which other languages
// cannot call. With such a provider, a changed value deletes its ConfigMap and a changed address replaces every object.
func checkGivenProvider(ctx *pulumi.Context, opts []pulumi.ResourceOption) error {
	options, err := pulumi.NewResourceOptions(opts...)
	if err != nil {
		return err
	}
	for _, given := range options.Providers {
		urn, _, err := ownership.Await[pulumi.URN](ctx, given.URN())
		if err != nil {
			return err
		}
		if resource.URN(urn).Type() != ownership.KubernetesProvider {
			continue
		}
		settings, _, err := ownership.ProviderSettings(ctx, given)
		if err != nil {
			return err
		}
		var missing []string
		for _, key := range providerFlags() {
			if fmt.Sprint(settings[key]) != "true" { // an SDK may send it as text
				missing = append(missing, key)
			}
		}
		if _, isSet := settings[clusterIdentifier]; !isSet {
			missing = append(missing, clusterIdentifier)
		}
		if len(missing) > 0 {
			return fmt.Errorf("the Kubernetes provider %q lacks %s, which Flux's objects need; give this component the input kubeconfig, "+
				"so that it creates a provider of its own", resource.URN(urn).Name(), strings.Join(missing, ", "))
		}
	}
	return nil
}

// apiServer is program.Remote.APIServer. The kubeconfig is the file itself, a list of paths, or empty for the ambient one.
func apiServer(kubeconfig, context string) (string, error) {
	config, err := loadKubeconfig(kubeconfig)
	if err != nil {
		return "", errors.New("a kubeconfig cannot be read; check it with `kubectl config view`") // the cause may quote it
	}
	context = cmp.Or(context, config.CurrentContext)
	if config.Contexts[context] == nil || config.Clusters[config.Contexts[context].Cluster] == nil {
		return "", fmt.Errorf("the kubeconfig has no context %q with a cluster", context)
	}
	cluster := config.Clusters[config.Contexts[context].Cluster]
	// A proxy may serve several clusters at one address, and tell them apart by the server's name.
	return strings.TrimSuffix(strings.TrimRight(strings.ToLower(cluster.Server), "/"), ":443") + " " + cluster.TLSServerName, nil
}

func loadKubeconfig(kubeconfig string) (*clientcmdapi.Config, error) {
	if fleetstack.IsKubeconfigText(kubeconfig) {
		return clientcmd.Load([]byte(kubeconfig))
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil // they would copy a legacy file to the default path
	if kubeconfig != "" {
		rules.Precedence = nil
		for _, path := range filepath.SplitList(kubeconfig) {
			rules.Precedence = append(rules.Precedence, textfile.Abs(".", path))
		}
	}
	return rules.Load()
}
