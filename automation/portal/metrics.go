package portal

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func newRequestCounter() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "fluxfleet_http_requests_total", Help: "Requests to the portal."}, []string{"route", "method", "code"})
}

// metrics reads the gauges from the run record and the latest health checks at each scrape.
func (c call) metrics() {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c.requests)
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		g := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "fluxfleet_" + name, Help: help}, append([]string{"fleet"}, labels...))
		registry.MustRegister(g)
		return g
	}
	var (
		failing  = gauge("troubles", "Errors outside any run, such as a fleet file or a run record that cannot be read.")
		clusters = gauge("clusters", "Clusters, by wave and state.", "wave", "state")
		open     = gauge("open_runs", "Open runs, by state.", "state")
		state    = gauge("run_state", "1 for the state of the newest open run or, if none is open, of the latest run.", "state")
		begun    = gauge("run_started_timestamp_seconds", "When that run started.")
		ended    = gauge("run_ended_timestamp_seconds", "When that run ended, if it has.")
	)
	for _, s := range c.visibleFleets() {
		name := s.Name()
		failing.WithLabelValues(name).Set(float64(len(s.BackgroundErrors())))
		status, err := s.Status(c.ctx)
		if err != nil { // the background errors include it
			continue
		}
		for _, cluster := range status.Clusters {
			clusters.WithLabelValues(name, cluster.Wave, string(cluster.State)).Inc()
		}
		for _, run := range status.Runs {
			open.WithLabelValues(name, string(run.State)).Inc()
		}
		if run := status.Run; run != nil {
			for _, other := range runStates {
				state.WithLabelValues(name, string(other)) // creates the series with the value 0
			}
			state.WithLabelValues(name, string(run.State)).Set(1)
			begun.WithLabelValues(name).Set(float64(run.Started.Unix()))
			if !run.Ended.IsZero() {
				ended.WithLabelValues(name).Set(float64(run.Ended.Unix()))
			}
		}
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(c.w, c.r)
}

var runStates = []rollout.RunState{
	rollout.Running, rollout.Interrupted, rollout.Succeeded, rollout.Failed, rollout.Aborted, rollout.Paused, rollout.AwaitingApproval, rollout.Soaking,
	rollout.Superseded, rollout.Queued, rollout.AwaitingWindow, rollout.Frozen,
}
