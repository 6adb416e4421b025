package view

import (
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/supervisor"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// ClusterPage is one cluster.
type ClusterPage struct {
	Page
	*overview.Cluster
	Controls Controls
	Rows     []SyncRow
	// Check has the tree, unless it is pending or has failed.
	Check   supervisor.Result[overview.Check]
	Drift   supervisor.Result[supervisor.Drift]
	History HistoryList
}

// NewClusterPage returns the page of a cluster, without its drift and its history.
func NewClusterPage(p Page, cluster *overview.Cluster, check supervisor.Result[overview.Check]) ClusterPage {
	rows := newSyncRows(&overview.Overview{Syncs: cluster.Syncs}, nil)
	return ClusterPage{Page: p, Cluster: cluster, Controls: p.clusterControls(cluster), Rows: rows, Check: check}
}

// ShowsDrift reports whether a comparison with the cluster's release means anything now.
func (p ClusterPage) ShowsDrift() bool { return p.Deployed && p.Status.State != rollout.Updating }

// SetDrift adds the cluster's drift. One from before the latest write says nothing about the present release.
func (p *ClusterPage) SetDrift(drift supervisor.Result[supervisor.Drift]) {
	p.Drift = drift
	p.Drift.IsPending = drift.IsPending || drift.At.Before(p.Touched) && p.Touched.Before(time.Now())
}
