package gates

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/fluxfleet/fluxfleet/automation/internal/gates/prometheus"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
)

// maxListedSamples is how many offending samples a failure lists.
const maxListedSamples = 20

// sample is the worst value that any series has at one time.
type sample struct {
	at     time.Time
	value  float64
	series model.Metric
	// invalid is NaN or an infinity if some series has such a value, and else zero. Such a time never passes,
	// but another series can still fail the gate at it.
	invalid float64
}

// samples is what a gate's query returned for one target. Its methods only calculate.
type samples struct {
	gate   *runplan.PrometheusGate
	byTime map[model.Time]sample
	// present is the sample at the end of the soak. It is nil if there is none.
	present *sample
}

func newSamples(gate *runplan.PrometheusGate) *samples {
	return &samples{gate: gate, byTime: map[model.Time]sample{}}
}

// margin returns how far a value is from the nearest limit. It is negative beyond a limit, and highest for NaN.
func margin(gate *runplan.PrometheusGate, value float64) float64 {
	nearest := math.Inf(1)
	if math.IsNaN(value) {
		return nearest
	}
	if gate.Max != nil {
		nearest = min(nearest, *gate.Max-value)
	}
	if gate.Min != nil {
		nearest = min(nearest, value-*gate.Min)
	}
	return nearest
}

// add includes the points of a response that are not before a time. A caching proxy may return earlier ones.
func (s *samples) add(response []model.SampleStream, from time.Time) {
	for _, series := range response {
		for _, point := range series.Values {
			if point.Timestamp.Time().Before(from) {
				continue
			}
			value := float64(point.Value)
			worst, exists := s.byTime[point.Timestamp]
			if !exists || margin(s.gate, value) < margin(s.gate, worst.value) {
				worst.at = point.Timestamp.Time().UTC()
				worst.value = value
				worst.series = series.Metric
			}
			if !isFinite(value) {
				worst.invalid = value
			}
			s.byTime[point.Timestamp] = worst
		}
	}
}

// addPresent includes the response for the end of the soak. A caching proxy may round that down to a second.
func (s *samples) addPresent(response []model.SampleStream, end time.Time) {
	from := end.Truncate(time.Second)
	s.add(response, from)
	for _, series := range response {
		for _, point := range series.Values {
			if !point.Timestamp.Time().Before(from) {
				s.present = new(s.byTime[point.Timestamp])
			}
		}
	}
}

func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func (s *samples) inOrder() []sample {
	return slices.SortedFunc(maps.Values(s.byTime), func(a, b sample) int { return a.at.Compare(b.at) })
}

// checkLimits fails if any sample is beyond a limit, and then lists the first such samples.
func (s *samples) checkLimits() (listing string, err error) {
	beyond := slices.DeleteFunc(s.inOrder(), func(each sample) bool { return margin(s.gate, each.value) >= 0 })
	if len(beyond) == 0 {
		return "", nil
	}
	var lines strings.Builder
	for _, each := range beyond[:min(len(beyond), maxListedSamples)] {
		fmt.Fprintf(&lines, "%s  %g  %s\n", each.at.Format(time.RFC3339), each.value, each.series)
	}
	if len(beyond) > maxListedSamples {
		fmt.Fprintf(&lines, "and %d later samples", len(beyond)-maxListedSamples)
	}

	first := beyond[0]
	seen := fmt.Sprintf("the query returned %g at %s", first.value, first.at.Format(time.RFC3339))
	if s.gate.Max != nil && first.value > *s.gate.Max {
		return lines.String(), fmt.Errorf("%s, which is above max %g", seen, *s.gate.Max)
	}
	return lines.String(), fmt.Errorf("%s, which is below min %g", seen, *s.gate.Min)
}

// checkGaps fails if valid samples are missing for longer than maxGap at a stretch. A sample stands for the step
// that follows it.
func (s *samples) checkGaps(soak prometheus.Range, maxGap time.Duration) error {
	missingSince := soak.Start
	var invalid float64
	for _, each := range append(s.inOrder(), sample{at: soak.End}) {
		if each.invalid != 0 {
			invalid = each.invalid
			continue
		}
		if each.at.Sub(missingSince) > maxGap {
			when := fmt.Sprintf(" from %s, for longer than maxGap %s", missingSince.UTC().Format(time.RFC3339), maxGap)
			return missing(invalid, when)
		}
		missingSince = each.at.Add(soak.Step)
		invalid = 0
	}
	return nil
}

// checkPresent fails unless there is a valid sample at the end of the soak.
func (s *samples) checkPresent() error {
	if s.present == nil {
		return missing(0, "")
	}
	if s.present.invalid != 0 {
		return missing(s.present.invalid, "")
	}
	return nil
}

// missing explains that there is an invalid value or, if that is zero, none.
func missing(invalid float64, when string) error {
	if invalid != 0 {
		return fmt.Errorf("the query returned %g%s; check whether it divides by zero when there is no traffic", invalid, when)
	}
	return errors.New("the query returned no data" + when + "; check its metric names and labels")
}

// points returns at most MaxSeriesPoints finite samples, each the worst of its neighbours.
func (s *samples) points() []runplan.Point {
	finite := slices.DeleteFunc(s.inOrder(), func(each sample) bool { return !isFinite(each.value) })
	var points []runplan.Point
	for neighbours := range slices.Chunk(finite, max(1, (len(finite)+MaxSeriesPoints-1)/MaxSeriesPoints)) {
		worst := slices.MinFunc(neighbours, func(a, b sample) int { return cmp.Compare(margin(s.gate, a.value), margin(s.gate, b.value)) })
		points = append(points, runplan.Point{At: worst.at, Value: worst.value})
	}
	return points
}
