package view

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/internal/plural"
)

// The chart's plot area, in the units of its SVG.
const (
	chartLeft, chartRight = 52.0, 316.0
	chartTop, chartBottom = 10.0, 78.0
)

// Gate is a gate with the chart of its metric, which is nil if it has no samples.
type Gate struct {
	overview.Gate
	Chart *Chart
}

// Chart is a gate's metric over the soak, beside its limits.
type Chart struct {
	// Lines are the points of each series, the nearest to a limit last, so that it is drawn on top.
	Lines []string
	// Dot marks the last sample of that series, which may be its only one.
	Dot struct{ X, Y string }
	// Limits and Ticks are the heights at which a limit is drawn, and those that only get a label.
	Limits, Ticks []Level
	From, To      string
	// Caption says the same in words.
	Caption string
}

// Level is a value on the vertical axis.
type Level struct{ Y, Label string }

func newChart(gate overview.Gate) *Chart {
	var values []float64
	var times []time.Time
	for _, series := range gate.Series {
		for _, point := range series.Points {
			values = append(values, point.Value)
			times = append(times, point.At)
		}
	}
	if len(values) == 0 {
		return nil
	}
	var limits []float64
	for _, limit := range []*float64{gate.Min, gate.Max} {
		if limit != nil {
			limits = append(limits, *limit)
		}
	}
	low, high := slices.Min(slices.Concat(values, limits)), slices.Max(slices.Concat(values, limits))
	if low > 0 && gate.Min == nil { // below a maximum alone, the distance from zero matters too
		low = 0
	}
	from, to := slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
	x := func(at time.Time) string {
		return scale(at.Sub(from).Seconds(), to.Sub(from).Seconds(), chartLeft, chartRight)
	}
	y := func(value float64) string { return scale(value/2-low/2, high/2-low/2, chartBottom, chartTop) } // halves cannot overflow

	chart := &Chart{From: from.UTC().Format(time.TimeOnly), To: to.UTC().Format(time.TimeOnly) + " UTC", Caption: caption(gate)}
	for _, series := range slices.Backward(gate.Series) {
		var points []string
		for _, point := range series.Points {
			chart.Dot.X = x(point.At)
			chart.Dot.Y = y(point.Value)
			points = append(points, chart.Dot.X+","+chart.Dot.Y)
		}
		chart.Lines = append(chart.Lines, strings.Join(points, " "))
	}
	for _, limit := range limits {
		chart.Limits = append(chart.Limits, Level{Y: y(limit), Label: number(limit)})
	}
	const labelShare = 0.2 // of the height, which a limit's label takes
	for _, end := range slices.Compact([]float64{low, high}) {
		if !slices.ContainsFunc(limits, func(limit float64) bool { return math.Abs(limit-end) <= labelShare*(high-low) }) {
			chart.Ticks = append(chart.Ticks, Level{Y: y(end), Label: number(end)})
		}
	}
	return chart
}

// scale maps a value between zero and span onto the coordinates from start to end. Without a span it is in the middle.
func scale(value, span, start, end float64) string {
	share := 0.5
	if span > 0 {
		share = value / span
	}
	return strconv.FormatFloat(start+share*(end-start), 'f', 1, 64)
}

func number(value float64) string { return strconv.FormatFloat(value, 'g', 4, 64) }

// caption describes the series that came nearest to a limit.
func caption(gate overview.Gate) string {
	worst := gate.Series[0]
	var values []float64
	for _, point := range worst.Points {
		values = append(values, point.Value)
	}
	text := "From " + number(slices.Min(values)) + " to " + number(slices.Max(values)) + " on " + worst.Cluster
	if worst.Others > 0 {
		text += " and " + plural.Count(worst.Others, "other cluster")
	}
	if len(gate.Series) > 1 {
		text += ", the nearest to a limit"
	}
	if gate.Min != nil {
		text += "; min " + number(*gate.Min)
	}
	if gate.Max != nil {
		text += "; max " + number(*gate.Max)
	}
	return text + "."
}
