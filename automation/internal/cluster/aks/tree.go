package aks

import (
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// treeOf returns a sync with the objects that ARM reports for its configuration. Those are Flux's own, and no workloads.
func treeOf(sync string, configuration arm.Configuration, result health.Report) health.Object {
	root := health.Object{Kind: "Sync", Name: sync, State: health.ObjectReady}
	statuses := configuration.Properties.Statuses
	isListed := make([]bool, len(statuses))
	var add func(parent *health.Object, index int)
	add = func(parent *health.Object, index int) {
		isListed[index] = true
		node := nodeOf(newFluxObject(statuses[index]))
		for n, status := range statuses {
			isChild := status.AppliedBy != nil && status.AppliedBy.Namespace == node.Namespace && status.AppliedBy.Name == node.Name
			if isChild && !isListed[n] && node.Kind == fluxapi.Kustomization {
				add(&node, n)
			}
		}
		parent.Add(node)
	}
	for n, status := range statuses {
		if status.AppliedBy == nil {
			add(&root, n)
		}
	}
	for n := range statuses { // ARM does not list the parents of these
		if !isListed[n] {
			add(&root, n)
		}
	}
	if result.Verdict != health.Healthy && root.State == health.ObjectReady {
		root.State = health.ObjectNotReady
		root.Problem = "is not ready"
		root.Detail = result.String()
	}
	return root
}

func nodeOf(o fluxObject) health.Object {
	node := health.Object{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, State: health.ObjectReady}
	switch {
	case o.ComplianceState == "Suspended":
		node.State = health.ObjectSuspended
	case !o.isHealthy():
		node.State = health.ObjectNotReady
		node.Problem = "is " + o.ComplianceState
		node.Detail = o.report(time.Time{}).Detail
	}
	return node
}
