// Package kinds lists the kinds of cluster that fluxfleet supports.
package kinds

import (
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/aks"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/eks"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube"
	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// All returns every kind. They sign in with the variables in env, in addition to those of the process.
func All(env environ.Vars) cluster.Kinds {
	return cluster.Kinds{
		"kubernetes": kube.NewKind(env),
		"eks":        eks.NewKind(env),
		"aks":        aks.NewKind(env),
	}
}
