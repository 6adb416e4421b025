package markers

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/kyaml/kio"
)

const benchManifest = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-%[1]d
  namespace: shop
  annotations:
    fluxcd.io/markers: '{"spec.template.spec.containers[name=app].image": "flux-system:app-%[1]d"}'
spec:
  replicas: 2
  selector:
    matchLabels:
      app: app-%[1]d
  template:
    metadata:
      labels:
        app: app-%[1]d
    spec:
      containers:
      - name: proxy
        image: ghcr.io/acme/proxy:1.0.0
      - name: app
        image: ghcr.io/acme/app-%[1]d:1.0.0
        ports:
        - containerPort: 8080
        env:
        - name: LEVEL
          value: info
`

// BenchmarkApply reports the medians of two ratios of CPU time: apply on 10,000 manifests to a plain kyaml
// read and write of them (at most 1.5), and to apply on 1,000 (at most 12). Each round measures all three
// in turn, so that other load on the machine affects them equally. With five rounds or more, it fails if either is exceeded.
func BenchmarkApply(b *testing.B) {
	for _, format := range []string{"yaml", "json"} {
		manifest := benchManifest
		if format == "json" {
			manifest = asJSON(b, manifest)[0] + "\n"
		}
		manifests := func(count int) string {
			var text strings.Builder
			for i := range count {
				fmt.Fprintf(&text, "---\n"+manifest, i)
			}
			return text.String()
		}
		few, many := manifests(1000), manifests(10_000)
		require.Equal(b, 10_000, strings.Count(filter(b, many), markerKey))

		b.Run(format, func(b *testing.B) {
			var toKyaml, toFew []float64
			for b.Loop() {
				ours := cpuTime(b, func() { filter(b, many) })
				kyaml := cpuTime(b, func() {
					objects, err := (&kio.ByteReader{Reader: strings.NewReader(many), OmitReaderAnnotations: true}).Read()
					require.NoError(b, err)
					require.NoError(b, kio.ByteWriter{Writer: io.Discard}.Write(objects))
				})
				tenTimesFew := cpuTime(b, func() { // once would be too short for the clock
					for range 10 {
						filter(b, few)
					}
				})
				toKyaml, toFew = append(toKyaml, ours/kyaml), append(toFew, 10*ours/tenTimesFew)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(toKyaml), "x-kyaml")
			b.ReportMetric(median(toFew), "x-a-tenth")
			if len(toFew) >= 5 && (median(toKyaml) > 1.5 || median(toFew) > 12) { // fewer rounds are too noisy to judge
				b.Errorf("apply took %.2f times as long as kyaml, and %.1f times as long as on a tenth", median(toKyaml), median(toFew))
			}
		})
	}
}

func cpuTime(b *testing.B, work func()) float64 {
	self := process.Process{Pid: int32(os.Getpid())}
	used := func() float64 {
		times, err := self.Times()
		require.NoError(b, err)
		return times.User + times.System
	}
	runtime.GC()
	before := used()
	work()
	return used() - before
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// Allocations stand in for time here, since other work on the machine does not change them.
func TestWorkGrowsNoFasterThanTheInput(t *testing.T) {
	const (
		policy = "apiVersion: image.toolkit.fluxcd.io/v1\nkind: ImagePolicy\nmetadata: {name: p%[1]d}\n"
		marked = "i: x # {\"$imagepolicy\": \"ns:q%[1]d\"}\n"
	)
	for name, c := range map[string]struct {
		document string
		work     func([]File) error
	}{
		"apply":                     {benchManifest, func(in []File) error { _, err := Apply(in, nil); return err }},
		"policies that are missing": {policy + marked, func(in []File) error { _, err := Check(in, CheckOptions{}); return err }},
		"images of one name": {
			v1Object("Pod", automated+"fluxcd.io/tag.a: semver:1", "{containers: [{name: a, image: 'team%[1]d/app:1'}]}"),
			func(in []File) error { _, err := Migrate(in, MigrateOptions{Namespace: "ns"}); return err },
		},
	} {
		allocations := func(count int) float64 {
			var text strings.Builder
			for i := range count {
				fmt.Fprintf(&text, "---\n"+c.document, i)
			}
			in := stream(t, text.String())
			return testing.AllocsPerRun(1, func() { require.NoError(t, c.work(in)) })
		}
		assert.LessOrEqual(t, allocations(400)/allocations(40), 12.0, name)
	}
}
