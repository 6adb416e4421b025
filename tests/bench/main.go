// Command bench measures fluxfleet beside other ways to do the same work, in the same run. Its last line is JSON.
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
)

// part is a group of figures that can be measured alone.
type part struct {
	name    string
	measure func(context.Context, *bench) error
}

var parts = []part{
	{"change", measureChange},
	{"crds", measureChangeWithCRDs},
	{"install", measureInstall},
	{"objects", measureObjects},
	{"releases", measureReleases},
	{"git", measureGit},
	{"scale", measureScale},
	{"clusters", measureManyClusters},
	{"folders", measureFolders},
	{"validate", measureValidate},
	{"doctor", measureDoctor},
}

// children are the programs that a part starts with bench.child, so that each has its own CPU time and memory.
var children = map[string]func(ctx context.Context, args []string) error{
	"time":              timeCommand,
	stock:               asChild(baseline.stock),
	careful:             asChild(baseline.careful),
	floor:               asChild(baseline.floor),
	"simulate":          simulateOnce,
	"roll-out-on-fakes": rollOutOnFakes,
}

var (
	samples  = flag.Int("samples", 3, "how many measurements each median is of")
	clusters = flag.Int("clusters", 2, "how many real clusters a rollout updates, all at once")
	only     = flag.String("only", "", "the parts to measure, separated by commas (default: all)")
	profile  = flag.String("cpuprofile", "", "a file for this process's CPU profile")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := profiled(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err) // Pulumi's SDK silences the log package
		os.Exit(1)
	}
}

// profiled runs the benchmark or, if the arguments name one, a child.
func profiled(ctx context.Context) error {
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
	if flag.NArg() == 0 {
		return measure(ctx)
	}
	child, exists := children[flag.Arg(0)]
	if !exists {
		return fmt.Errorf("unexpected argument %q; select parts with -only", flag.Arg(0))
	}
	return child(ctx, flag.Args()[1:])
}

func measure(ctx context.Context) error {
	selected, err := selectParts(*only)
	if err != nil {
		return err
	}
	b, err := newBench(ctx)
	if err != nil {
		return err
	}
	defer b.close()
	for _, p := range selected {
		if err := p.measure(ctx, b); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	b.result.print()
	return nil
}

func selectParts(list string) ([]part, error) {
	if list == "" {
		return parts, nil
	}
	var selected []part
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(parts, func(p part) bool { return p.name == name })
		if i < 0 {
			return nil, fmt.Errorf("-only: there is no part %q", name)
		}
		selected = append(selected, parts[i])
	}
	return selected, nil
}
