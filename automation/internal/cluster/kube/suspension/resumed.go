package suspension

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"
)

// reconcileTimeout limits AwaitReconcile, which delays whatever else a health check would notice.
const reconcileTimeout = time.Second / 2

// Resumed is a Kustomization that has just left the hold.
type Resumed struct {
	api             dynamic.ResourceInterface
	resourceVersion string
}

// AwaitReconcile waits briefly until Flux has reconciled the Kustomization, or another in its namespace. Its one watch only
// saves the requests of the health checks that would find Flux still at work, so a failure of it is ignored.
func (r *Resumed) AwaitReconcile(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	events, err := r.api.Watch(ctx, metav1.ListOptions{ResourceVersion: r.resourceVersion})
	if err == nil {
		_, _ = watchtools.UntilWithoutRetry(ctx, events, endsReconcile)
	}
}

// endsReconcile reports whether an event shows the result of a reconcile, or is an error.
func endsReconcile(event watch.Event) (bool, error) {
	live, isObject := event.Object.(*unstructured.Unstructured)
	if !isObject || event.Type == watch.Error {
		return true, nil
	}
	o, err := fluxstatus.Parse(live)
	hasSucceeded := o.Is(fluxstatus.Ready) && !o.Is(fluxstatus.Reconciling)
	hasFailed := o.Condition(fluxstatus.Ready).Status == metav1.ConditionFalse
	return hasSucceeded || hasFailed, err
}
