package gates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/gates/prometheus"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
)

const (
	// defaultMetricTimeout is how long a Prometheus gate waits for a usable response, unless it has a timeout.
	defaultMetricTimeout = time.Minute
	// longestDefaultInterval is a usual scrape interval, so that no scrape falls between two samples.
	longestDefaultInterval = 15 * time.Second
	// longestDefaultGap allows for a first scrape, and for a restart of Prometheus.
	longestDefaultGap = 5 * time.Minute
	// maxConcurrentQueries limits the requests of one gate.
	maxConcurrentQueries = 8
)

func interval(p *runplan.PrometheusGate, soak time.Duration) time.Duration {
	return cmp.Or(p.Interval, min(max(soak/10, time.Second), longestDefaultInterval).Truncate(time.Second))
}

// maxGap is at least one interval, because a shorter gap cannot be measured.
func maxGap(p *runplan.PrometheusGate, soak time.Duration) time.Duration {
	return max(cmp.Or(p.MaxGap, min(soak/2, longestDefaultGap)), interval(p, soak))
}

// verdict is what one reading of a target showed.
type verdict struct {
	points []runplan.Point
	// problem is nil if the target passes.
	problem *Error
	// isFinal says that no later reading can make the problem go away.
	isFinal bool
}

// sampleMetric reads each target once, within the gate's timeout, and fails only for a final problem.
func (c Checker) sampleMetric(ctx context.Context, g runplan.Gate, wave Wave, result *Result) error {
	all, err := targets(g.Prometheus, wave.Clusters)
	if err != nil {
		return err
	}
	conn, err := c.connect(g.Prometheus)
	if err != nil {
		// The process that ends the soak may have the credentials, and will then see all of it.
		result.Pending = append(result.Pending, fmt.Sprintf("the gate %s cannot be judged yet: %s", g.Name, masker(nil).newError(err, "").Reason))
		return nil
	}
	defer conn.close()

	ctx, cancel := context.WithTimeout(ctx, cmp.Or(g.Timeout, defaultMetricTimeout))
	defer cancel()
	verdicts := make([]verdict, len(all))
	await.Each(all, maxConcurrentQueries, func(n int, t *target) { verdicts[n] = conn.judge(ctx, g.Prometheus, t, wave) })
	result.addSeries(g, all, verdicts)

	var pending *Error
	for _, v := range verdicts {
		if v.isFinal {
			return v.problem
		}
		pending = cmp.Or(pending, v.problem)
	}
	if pending != nil {
		result.Pending = append(result.Pending, fmt.Sprintf("the gate %s cannot be judged yet for cluster %s: %s", g.Name, pending.Cluster, pending.Reason))
	}
	return nil
}

// judgeMetric fails unless every target passes. Each has the gate's timeout, and the first failure stops the others.
func (c Checker) judgeMetric(ctx context.Context, g runplan.Gate, wave Wave, result *Result) error {
	all, err := targets(g.Prometheus, wave.Clusters)
	if err != nil {
		return err
	}
	conn, err := c.connect(g.Prometheus)
	if err != nil {
		return err
	}
	defer conn.close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var failed error
	var once sync.Once
	verdicts := make([]verdict, len(all))
	await.Each(all, maxConcurrentQueries, func(n int, t *target) {
		verdicts[n] = conn.judgeUntilSettled(ctx, g, t, wave)
		if problem := verdicts[n].problem; problem != nil {
			once.Do(func() { failed = problem })
			cancel()
		}
	})
	result.addSeries(g, all, verdicts)
	return failed
}

// judgeUntilSettled reads a target until it passes, has a final problem, or the gate's timeout expires.
func (conn *connection) judgeUntilSettled(ctx context.Context, g runplan.Gate, t *target, wave Wave) verdict {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(g.Timeout, defaultMetricTimeout))
	defer cancel()
	last := conn.judge(ctx, g.Prometheus, t, wave)
	for last.problem != nil && !last.isFinal && await.Sleep(ctx, retryInterval) == nil {
		// An earlier response says more than a request that the deadline cut short.
		if next := conn.judge(ctx, g.Prometheus, t, wave); ctx.Err() == nil {
			last = next
		}
	}
	return last
}

// judge reads a target from the start of the soak until now. Without a soak, it reads only the present.
func (conn *connection) judge(ctx context.Context, p *runplan.PrometheusGate, t *target, wave Wave) verdict {
	now := time.Now().Truncate(time.Millisecond)
	soak := prometheus.Range{Start: now, End: now, Step: interval(p, wave.Soak)}
	if wave.Soak > 0 && wave.SoakStart.IsZero() {
		return verdict{problem: conn.failure(t, errors.New("the run has no record of when the soak began"), ""), isFinal: true}
	}
	if wave.Soak > 0 && wave.SoakStart.Before(now) {
		soak.Start = wave.SoakStart.Truncate(time.Millisecond)
	}
	seen := newSamples(p)
	queryErr := read(ctx, conn.clientFor(t), t.query, soak, seen)

	// A value beyond a limit counts even if a later request failed.
	if listing, err := seen.checkLimits(); err != nil {
		return verdict{points: seen.points(), problem: conn.failure(t, err, listing), isFinal: true}
	}
	if queryErr != nil {
		return verdict{points: seen.points(), problem: conn.failure(t, queryErr, ""), isFinal: errors.Is(queryErr, prometheus.ErrBadQuery)}
	}
	if err := seen.checkGaps(soak, maxGap(p, wave.Soak)); err != nil {
		return verdict{points: seen.points(), problem: conn.failure(t, err, ""), isFinal: true}
	}
	if err := seen.checkPresent(); err != nil {
		return verdict{points: seen.points(), problem: conn.failure(t, err, "")}
	}
	return verdict{points: seen.points()}
}

// read queries the soak, and then its end, which is seldom a whole number of steps after its start. A long soak
// takes several requests, because a longer step could miss a spike.
func read(ctx context.Context, client prometheus.Client, query string, soak prometheus.Range, seen *samples) error {
	for from := soak.Start; from.Before(soak.End); from = from.Add(prometheus.MaxPoints * soak.Step) {
		part := prometheus.Range{Start: from, End: from.Add((prometheus.MaxPoints - 1) * soak.Step), Step: soak.Step}
		if part.End.After(soak.End) {
			part.End = soak.End
		}
		response, err := client.Query(ctx, query, part)
		if err != nil {
			return err
		}
		seen.add(response, soak.Start)
	}
	response, err := client.Query(ctx, query, prometheus.Range{Start: soak.End, End: soak.End, Step: time.Second})
	if err != nil {
		return err
	}
	seen.addPresent(response, soak.End)
	return nil
}

func (r *Result) addSeries(g runplan.Gate, all []*target, verdicts []verdict) {
	for n, t := range all {
		if len(verdicts[n].points) == 0 {
			continue
		}
		series := Series{Gate: g.Name, Clusters: t.clusters, Points: verdicts[n].points, margin: math.Inf(1)}
		for _, point := range series.Points {
			series.margin = min(series.margin, margin(g.Prometheus, point.Value))
		}
		r.Series = append(r.Series, series)
	}
}
