package health

// Object is one node in the tree of what Flux applies on a cluster.
type Object struct {
	// Kind, Namespace and Name identify it. A root has the kind Sync or Controllers. The name is empty if it may be secret.
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// State is its own state or, if it is ready, the worst of the objects below it.
	State ObjectState `json:"state"`
	// Problem says what is wrong with the object itself, and Detail is what the cluster reports about that.
	Problem string `json:"problem,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// Revision is the commit or digest that a source has fetched, or that a Kustomization has applied.
	Revision string `json:"revision,omitempty"`
	// Children are the sources, Kustomizations, HelmReleases and workloads that it applies.
	Children []Object `json:"children,omitempty"`
	// Others counts the rest of what it applies.
	Others int `json:"others,omitempty"`
}

// ObjectState is the state of an Object. Later releases may add states.
type ObjectState string

// The states of an object.
const (
	ObjectReady     ObjectState = "ready"
	ObjectNotReady  ObjectState = "not-ready"
	ObjectSuspended ObjectState = "suspended"
	// ObjectReconciling means that Flux is at work on it, and has no result yet.
	ObjectReconciling ObjectState = "reconciling"
	// ObjectUnknown means that it could not be read.
	ObjectUnknown ObjectState = "unknown"
)

// Add appends a child, and makes a ready object not ready if the child is not.
func (o *Object) Add(child Object) {
	o.Children = append(o.Children, child)
	if o.State == ObjectReady && child.State == ObjectNotReady {
		o.State = ObjectNotReady
	}
}
