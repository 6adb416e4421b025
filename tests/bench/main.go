// Command bench measures a rollout beside the stock Automation API loop on real lab clusters, and the driver
// alone on fake ones. Its last line is JSON.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

var (
	samples  = flag.Int("samples", 5, "how many measurements each median is of")
	clusters = flag.Int("clusters", 2, "how many real clusters, which is also the concurrency")
	only     = flag.String("only", "install,change,scale", "the parts to measure")
	simulate = flag.Int("simulate", 0, "do one rollout on so many fake clusters, and leave its files")
	verbose  = flag.Bool("events", false, "print the events of our rollouts, with their times")
	profile  = flag.String("cpuprofile", "", "a file for this process's CPU profile")
)

// figures holds each line of the result in the order in which it was measured.
type figures struct {
	keys   []string
	values map[string]float64
}

func (f *figures) add(key string, value float64) {
	f.keys, f.values[key] = append(f.keys, key), value
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := measure(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err) // Pulumi's SDK silences the log package
		os.Exit(1)
	}
}

func measure(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "fluxfleet-bench-")
	if err != nil {
		return err
	}
	if *simulate == 0 { // the parent removes all at the end: for a while after, the file system is slow to create
		defer os.RemoveAll(dir)
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if err := os.Setenv("PULUMI_CONFIG_PASSPHRASE", "only-for-the-benchmark"); err != nil {
		return err
	}
	if *simulate > 0 {
		return simulateOnce(ctx, dir, *simulate)
	}

	result := &figures{values: map[string]float64{}}
	parts := strings.Split(*only, ",")
	if slices.Contains(parts, "install") || slices.Contains(parts, "change") {
		err = onTheLab(ctx, dir, result, slices.Contains(parts, "install"), slices.Contains(parts, "change"))
	}
	if err == nil && slices.Contains(parts, "scale") {
		err = atScale(ctx, dir, result)
	}
	if err != nil {
		return err
	}
	var pairs []string
	for _, key := range result.keys {
		pairs = append(pairs, fmt.Sprintf("%q: %.2f", key, result.values[key]))
	}
	fmt.Printf("{%s}\n", strings.Join(pairs, ", "))
	return nil
}

// series is the measurements of one thing, in seconds.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

func (s series) show(name string) {
	fmt.Printf("%-44s %9.4f s   (%.4f to %.4f)\n", name, s.median(), slices.Min(s), slices.Max(s))
}

// time adds how long some work takes.
func (s *series) time(work func() error) error {
	begun := time.Now()
	err := work()
	*s = append(*s, time.Since(begun).Seconds())
	return err
}
