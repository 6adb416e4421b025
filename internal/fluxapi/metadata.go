package fluxapi

import "time"

// Labels and annotations that Flux's controllers read or write.
const (
	// RequestedAtAnnotation asks Flux to reconcile an object whenever the annotation's value changes.
	RequestedAtAnnotation = "reconcile.fluxcd.io/requestedAt"
	// WatchLabel, set to WatchEnabled on a ConfigMap or Secret, makes Flux reconcile the objects that
	// refer to it as soon as it changes.
	WatchLabel = "reconcile.fluxcd.io/watch"
	// WatchEnabled is the value of WatchLabel.
	WatchEnabled = "Enabled"

	// KustomizationNameLabel and KustomizationNamespaceLabel name the Kustomization that applied an object.
	KustomizationNameLabel      = KustomizeGroup + "/name"
	KustomizationNamespaceLabel = KustomizeGroup + "/namespace"
	// HelmReleaseNameLabel and HelmReleaseNamespaceLabel name the HelmRelease that installed an object.
	HelmReleaseNameLabel      = HelmGroup + "/name"
	HelmReleaseNamespaceLabel = HelmGroup + "/namespace"
)

// Policies of kustomize-controller. An object sets each as a label or as an annotation.
const (
	// PrunePolicy, when Disabled, keeps the object from being garbage collected.
	PrunePolicy = KustomizeGroup + "/prune"
	// ReconcilePolicy, when Disabled, keeps the object from being applied or pruned.
	ReconcilePolicy = KustomizeGroup + "/reconcile"
	// SubstitutePolicy, when Disabled, turns off variable substitution in the object.
	SubstitutePolicy = KustomizeGroup + "/substitute"
	// ApplyPolicy chooses the server-side apply behaviour: Override, Merge, IfNotPresent or Ignore.
	ApplyPolicy = KustomizeGroup + "/ssa"
	// ForcePolicy, when Enabled, makes Flux recreate the object if an immutable field changes.
	ForcePolicy = KustomizeGroup + "/force"
	// DecryptPolicy, as an annotation that is Disabled, lets the object reach the cluster encrypted.
	DecryptPolicy = KustomizeGroup + "/decrypt"
	// Enabled and Disabled are the values that turn a policy on and off.
	Enabled  = "enabled"
	Disabled = "disabled"
)

// Labels and annotations of fluxfleet's own.
const (
	// SuspendedLabel marks a Flux object that `fluxfleet suspend` suspended.
	SuspendedLabel = "fluxfleet.io/suspended"
	// HeldLabel marks a Kustomization that a rollout has suspended while it writes the sync. Its value is
	// the sync's name.
	HeldLabel = "fluxfleet.io/held"
	// FollowAnnotation, set to "true" by a user on a nested object, keeps a run from pinning it.
	FollowAnnotation = "fluxfleet.io/follow"
	// IgnoredAnnotation, on a Kustomization, holds a revision and the objects of its inventory that Flux did not create
	// for that revision, because their manifests say so.
	IgnoredAnnotation = "fluxfleet.io/ignored"
	// PodIdentityRoleAnnotation holds the ARN of a controller's EKS Pod Identity role, so that a new role
	// restarts the pod.
	PodIdentityRoleAnnotation = "fluxfleet.io/pod-identity-role"
)

// PinPatchHeader begins the text of each patch that pins a nested object, or that carries such a patch down.
const PinPatchHeader = "# pinned by fluxfleet\n"

// PinnedInterval is the interval of a source that is pinned. It cannot change, and each poll would clone its whole history.
const PinnedInterval = 24 * time.Hour

// The field managers under which fluxfleet writes, or makes dry runs.
const (
	// FluxFieldManager is the manager of `flux install`. Sharing it lets an update take over an existing install.
	FluxFieldManager = "flux"
	// KustomizeFieldManager is the manager under which kustomize-controller applies.
	KustomizeFieldManager = "kustomize-controller"
	// FieldManager is for writes that must leave the fields of FluxFieldManager alone.
	FieldManager = "fluxfleet"
	// SuspendFieldManager owns SuspendedLabel and the spec.suspend that goes with it.
	SuspendFieldManager = "fluxfleet-suspend"
	// HoldFieldManager owns HeldLabel and the spec.suspend that goes with it.
	HoldFieldManager = "fluxfleet-hold"
)

// NewRequestToken returns a value for RequestedAtAnnotation that differs from earlier ones, as `flux reconcile` makes it.
func NewRequestToken() string { return time.Now().UTC().Format(time.RFC3339Nano) }
