package bridge

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomText(random *rand.Rand) string {
	var text strings.Builder
	for range random.IntN(3) {
		piece := pick(random, "a", "a10", "B", "1", "007", "1.30", "1e3", "no", "null", "~", "<<", "2001-01-01", "1:20", " ", "\n", "\t", "'", `"`, `\`, ": ", "#", "- ", "&<", "é", "😀", "\u2028", "\x01")
		if random.IntN(200) == 0 {
			piece = pick(random, "\x7f", "\u0085", "\xff", "\ufffe")
		}
		text.WriteString(strings.Repeat(piece, pick(random, 1, 1, 1, 1, 1, 1, 1, 2, 90, 200)))
	}
	return text.String()
}

func randomMap(random *rand.Rand, depth int) pulumi.Map {
	entries := pulumi.Map{}
	for range random.IntN(4) {
		entries[randomText(random)] = randomInput(random, depth+1)
	}
	return entries
}

func randomInput(random *rand.Rand, depth int) pulumi.Input {
	switch kind := random.IntN(10); {
	case kind < 3 && depth < 5:
		return randomMap(random, depth)
	case kind < 4 && depth < 5:
		return pulumi.Array{randomInput(random, depth+1), randomInput(random, depth+1)}
	case kind < 7:
		return pulumi.String(randomText(random))
	case kind < 8:
		return pulumi.Float64(pick(random, 0, math.Copysign(0, -1), 3, -3, 0.5, 1e6, 1e-7, 1<<31, 1<<53, 1e19, 1e21, -math.MaxFloat64))
	default:
		return pick[pulumi.Input](random, nil, pulumi.Bool(false), pulumi.Int(7), pulumi.Array{}, pulumi.Array(nil), pulumi.Map(nil),
			pulumi.StringArray{pulumi.String("x")}, pulumi.StringMap{"k": pulumi.String("1")}, pulumi.ToSecret(pulumi.String("007")))
	}
}

// The document is in users' Secrets, so another spelling of it would upgrade their releases.
func TestHelmValuesAreWrittenAsByPulumiAndTheYAMLLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	written, refused, bounded := 0, 0, 0
	for range 1500 {
		values := randomMap(random, 0)
		resolved, err := internals.UnsafeAwaitOutput(t.Context(), values.ToMapOutput())
		require.NoError(t, err)
		want, wantErr := yaml.Marshal(resolved.Value)
		got, err := internals.UnsafeAwaitOutput(t.Context(), Helm(values))
		if wantErr != nil {
			refused++
			require.Error(t, err, "%#v", values)
			require.Greater(t, sizeAtMost(values, 0), maxBytes, "%#v", values)
			continue
		}
		written++
		require.NoError(t, err, "%#v", values)
		require.Equal(t, string(want), got.Value)
		require.True(t, got.Secret)
		if bound := sizeAtMost(values, 0); bound <= maxBytes && !resolved.Secret {
			bounded++
			require.GreaterOrEqual(t, bound, len(want), "%s", want)
		}
	}
	assert.Positive(t, min(written, refused, bounded))
}

func TestTheSizeOfHelmValuesIsCheckedExactly(t *testing.T) {
	fitting := strings.Repeat("x", maxBytes-len("k: \n"))
	assert.NoError(t, checkHelm(pulumi.Map{"k": pulumi.String(fitting)}))
	assert.ErrorContains(t, checkHelm(pulumi.Map{"k": pulumi.String(fitting + "x")}), "a Secret holds 1024")
	assert.Error(t, checkHelm(pulumi.Map{"k": pulumi.Float64(math.NaN())}))
}

func TestOneUnknownHelmValueMakesTheDocumentUnknown(t *testing.T) {
	got, err := internals.UnsafeAwaitOutput(t.Context(), Helm(pulumi.Map{"a": pulumi.String("b"), "c": pulumi.Map{"d": pulumi.UnsafeUnknownOutput(nil)}}))
	require.NoError(t, err)
	assert.False(t, got.Known)
}
