package agent

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

const metricPrefix = "fluxfleet_agent_"

// metrics count what this process has done.
type metrics struct {
	registry              *prometheus.Registry
	syncs                 *prometheus.HistogramVec
	deployments, webhooks *prometheus.CounterVec
	pruned                prometheus.Counter
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	result := []string{"result"}
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	return &metrics{
		registry: registry,
		syncs: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: metricPrefix + "sync_duration_seconds", Help: "Syncs, by whether they could finish.", Buckets: prometheus.ExponentialBuckets(0.25, 4, 8),
		}, result),
		deployments: factory.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "deployments_total", Help: "ARM deployments that have ended."}, result),
		webhooks:    factory.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "webhooks_total", Help: "Webhooks received."}, result),
		pruned:      factory.NewCounter(prometheus.CounterOpts{Name: metricPrefix + "pruned_total", Help: "Resources deleted."}),
	}
}

func (m *metrics) observeSync(result string, began time.Time) {
	m.syncs.WithLabelValues(result).Observe(time.Since(began).Seconds())
}

func (m *metrics) observeDeployment(failure error) {
	result := "succeeded"
	if failure != nil {
		result = "failed"
	}
	m.deployments.WithLabelValues(result).Inc()
}

// Metrics serves this process's counters and the environment's stored state, in Prometheus's format.
func (a *Agent) Metrics(w http.ResponseWriter, r *http.Request) {
	status, err := a.Status(r.Context())
	if err != nil {
		status = &Status{State: Error, States: []state.Phase{Error}}
	}
	stored := prometheus.NewRegistry()
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(stored).NewGaugeVec(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, labels)
	}
	worst := gauge("state", "1 for the worst state that applies to the environment, 0 for the others.", "state")
	active := gauge("state_active", "1 for each state that applies to the environment, 0 for the others.", "state")
	for _, known := range allStates {
		worst.WithLabelValues(string(known))
		active.WithLabelValues(string(known))
	}
	worst.WithLabelValues(string(status.State)).Set(1)
	for _, applying := range status.States {
		active.WithLabelValues(string(applying)).Set(1)
	}
	if status.Current != nil {
		gauge("commit_info", "The current commit, and its own state.", "commit", "state").WithLabelValues(status.Current.Commit, string(status.Current.State)).Set(1)
	}
	if !status.Synced.IsZero() {
		gauge("last_sync_timestamp_seconds", "When the last sync ended.").WithLabelValues().Set(float64(status.Synced.Unix()))
	}
	promhttp.HandlerFor(prometheus.Gatherers{a.metrics.registry, stored}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}
