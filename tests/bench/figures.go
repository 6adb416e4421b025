package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// figure is one key of the JSON line.
type figure struct {
	key   string
	value float64
	// verdict states the target, and whether it is met. It is empty if there is no target.
	verdict string
}

// figures are the benchmark's result, in the order of measurement.
type figures []figure

// add adds a figure that has no target.
func (f *figures) add(key string, value float64) {
	*f = append(*f, figure{key: key, value: value})
}

func (f *figures) addAtLeast(key string, value, target float64) {
	*f = append(*f, figure{key, value, verdict("at least", target, value >= target)})
}

func (f *figures) addAtMost(key string, value, target float64) {
	*f = append(*f, figure{key, value, verdict("at most", target, value <= target)})
}

func verdict(bound string, target float64, isMet bool) string {
	if isMet {
		return fmt.Sprintf("%s %g: met", bound, target)
	}
	return fmt.Sprintf("%s %g: NOT MET", bound, target)
}

// print prints a table, and then the JSON line.
func (f figures) print() {
	fmt.Println()
	var pairs []string
	for _, row := range f {
		fmt.Printf("%-28s %10.3f   %s\n", row.key, row.value, row.verdict)
		pairs = append(pairs, fmt.Sprintf("%q: %.3f", row.key, row.value))
	}
	fmt.Printf("{%s}\n", strings.Join(pairs, ", "))
}

// series is the measurements of one thing, in seconds unless its name says otherwise.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

// show prints a series of seconds.
func (s series) show(name string) { s.showIn("s", name) }

func (s series) showIn(unit, name string) {
	fmt.Printf("%-60s %10.3f %-2s  (%.3f to %.3f)\n", name, s.median(), unit, slices.Min(s), slices.Max(s))
}

// time adds how long some work takes.
func (s *series) time(work func() error) error {
	begun := time.Now()
	err := work()
	*s = append(*s, time.Since(begun).Seconds())
	return err
}
