package fluxapi

// The names in this file identify objects in users' clusters and Pulumi states. Changing one would
// replace the object.

const (
	// DefaultNamespace is where Flux runs unless it is installed elsewhere.
	DefaultNamespace = "flux-system"

	// StampConfigMap records which fleet state manages the cluster.
	StampConfigMap = "fluxfleet-owner"
	// StampNamespace is the namespace of that ConfigMap.
	StampNamespace = "kube-system"
	// StampKey is its key for the state's ID.
	StampKey = "state"
	// StampVariable is a substitution variable that holds the same ID on an AKS cluster, where no ConfigMap
	// can be written.
	StampVariable = "fluxfleet_state"

	// ValuesTokenVariable is a substitution variable on a sync's Kustomizations. It changes whenever one of
	// the sync's values does, which gives the Kustomizations a new generation.
	ValuesTokenVariable = "fluxfleet_values"
	// ClusterNameVariable is the built-in substitution variable that holds the cluster's name.
	ClusterNameVariable = "cluster_name"
	// JSONSuffix ends the name of the second variable that each value has, which holds it as a JSON string.
	JSONSuffix = "_json"
	// HelmValuesKey is the key of the document in a HelmValuesSecret.
	HelmValuesKey = "values.yaml"
)

// KustomizationName returns the default name of the Kustomization for one key of a sync's kustomizations.
// AKS names the Kustomizations of a Flux configuration in the same way.
func KustomizationName(sync, key string) string { return sync + "-" + key }

// ValuesConfigMap returns the name of the ConfigMap with a sync's plain values.
func ValuesConfigMap(sync string) string { return sync + "-values" }

// ValuesSecret returns the name of the Secret with a sync's secret values.
func ValuesSecret(sync string) string { return sync + "-secrets" }

// HelmValuesSecret returns the name of the Secret with a sync's Helm values.
func HelmValuesSecret(sync string) string { return sync + "-helm-values" }

// ProtectedSettingsSecret returns the name of the Secret in which AKS stores the protected settings of a
// Flux configuration.
func ProtectedSettingsSecret(configuration string) string {
	return configuration + "-protected-parameters"
}

// CredentialsSecret returns the name of the Secret with the credentials of a sync's Git or bucket source.
func CredentialsSecret(sync string) string { return sync + "-auth" }

// RegistrySecret returns the name of the pull Secret of a sync's OCI source.
func RegistrySecret(sync string) string { return sync + "-registry" }

// TLSSecret returns the name of the Secret with the certificates of a sync's OCI source.
func TLSSecret(sync string) string { return sync + "-tls" }

// VerificationSecret returns the name of the Secret with the keys that verify a sync's OCI artifact.
func VerificationSecret(sync string) string { return sync + "-verify" }

// WebhookSecret returns the name of the Secret with the token of a sync's Receiver.
func WebhookSecret(sync string) string { return sync + "-webhook" }

// SigningKeySecret returns the name of the Secret with the key that signs a sync's image update commits.
func SigningKeySecret(sync string) string { return sync + "-signing-key" }

// PushSource returns the name of the GitRepository that holds the credentials with which a sync's image
// updates are pushed.
func PushSource(sync string) string { return sync + "-push" }

// ApplierAccount returns the name of the ServiceAccount, and of its RoleBinding, that applies a sync's
// Kustomizations under multi-tenancy lockdown.
func ApplierAccount(sync string) string { return sync + "-applier" }

// SOPSSecret returns the name of the Secret with a Kustomization's decryption keys.
func SOPSSecret(kustomization string) string { return kustomization + "-sops" }

// ImageLoginSecret returns the name of the pull Secret of an ImageRepository.
func ImageLoginSecret(image string) string { return image + "-image-login" }

// ImageCASecret returns the name of the Secret with the CA certificate of an ImageRepository.
func ImageCASecret(image string) string { return image + "-image-ca" }

// TokenRole returns the name of the Role, and of its RoleBinding, that lets Flux's controllers request
// tokens for a ServiceAccount.
func TokenRole(account string) string { return account + "-token" }
