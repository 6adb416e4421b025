package fleet

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func load(t *testing.T, text string) (*Fleet, error) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("fleet.yaml", []byte(text), 0o600))
	return Load("fleet.yaml")
}

const layered = `name: acme
x-prod: &prod {labels: {env: prod}, kubernetes: {context: prod}}
defaults:
  labels: {tier: gold}
  syncs:
    platform:
      git: {url: "https://git.example.com/a/b", branch: main, username: me, password: {env: A}}
      kustomizations: {infra: {}, apps: {dependsOn: [infra], prune: true}}
  values: {domain: example.com, zone: {file: a.json, key: z}, size: s}
  helmValues: {image: {name: web, tag: a}}
groups:
  - {select: env=prod, values: {size: m, zone: {env: ZONE}}}
  - {select: "env=prod,tier=gold", values: {size: l}}
clusters:
  dev: {kubernetes: {context: dev}}
  prod:
    <<: *prod
    values: {domain: null}
    helmValues: {image: {tag: b}}
    syncs:
      platform:
        git: {tag: v1, secretRef: key}
        kustomizations: {infra: null, apps: {dependsOn: []}}
waves:
  - {name: prod, select: env=prod, concurrency: 25%}
  - {name: rest}
`

func asJSON(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

func TestLaterLayersOverrideEarlierOnes(t *testing.T) {
	f, err := load(t, layered)
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"labels": {"env": "prod", "tier": "gold"},
		"kubernetes": {"context": "prod"},
		"syncs": {"platform": {
			"git": {"url": "https://git.example.com/a/b", "tag": "v1", "secretRef": "key"},
			"kustomizations": {"apps": {"dependsOn": [], "prune": true}}}},
		"values": {"size": "l", "zone": {"$ref": {"env": "ZONE"}}},
		"helmValues": {"image": {"name": "web", "tag": "b"}}
	}`, asJSON(t, f.Clusters["prod"]))
	assert.Contains(t, asJSON(t, f.Clusters["dev"]), `"size":"s"`)

	waves := f.Members()
	assert.Equal(t, []string{"prod"}, waves[0].Clusters)
	assert.Equal(t, []string{"dev"}, waves[1].Clusters, "a cluster belongs to the first wave that selects it")
	assert.Equal(t, 2, waves[0].Concurrency.Of(11))
}

func TestAByteOrderMarkAndCRLFAreIgnored(t *testing.T) {
	clean, err := load(t, layered)
	require.NoError(t, err)
	saved, err := load(t, "\ufeff"+strings.ReplaceAll(layered, "\n", "\r\n"))
	require.NoError(t, err)
	assert.Equal(t, asJSON(t, clean.Clusters), asJSON(t, saved.Clusters))
}

func TestEveryProblemIsReportedOnceAtItsLine(t *testing.T) {
	f, err := load(t, `name: acme
defaults:
  flux: {vershun: 2.9.5}
  kubernetes: {context: a}
  values:
    vpc-id: x
    a: {env: NOT_SET_ANYWHERE}
    b: {file: missing.txt}
    c: {stack: network}
  secrets: {typed: hunter2}
  syncs:
    one:
      git: {url: "git@github.com:a/b.git"}
      kustomizations:
        apps: {dependsOn: [infra], prune: yes}
    two:
      git: {url: "https://me:t0ken@github.com/a/b"}
      oci: {url: "oci://a/b"}
      kustomizations: {}
    three: {kustomizations: {}}
groups:
  - {select: env=none, vaules: {}}
clusters:
  a: {labels: {env: dev}}
  b: {labels: {env: prod}}
waves:
  - {name: dev, select: env=dev, concurrency: many}
`)
	require.ErrorIs(t, err, ErrInvalid)
	err = f.Check(t.Context())
	require.ErrorIs(t, err, ErrInvalid)
	want := []string{
		`:3: defaults.flux: unknown key "vershun"; did you mean "version"\?$`,
		`:6: clusters.a.values.vpc-id: .* use vpc_id \(as in 1 more of the clusters\)$`,
		`:7: .*the variable NOT_SET_ANYWHERE is not set`,
		`:8: .*there is no file .*missing.txt`,
		`:9: .*stack and output go together`,
		`:10: .*a secret cannot be written here`,
		`:13: .*knownHosts is missing`,
		`:15: .*want true or false`,
		`:15: .*no kustomization "infra"`,
		`:17: .*contains a token`,
		`:18: .*git and oci are mutually exclusive`,
		`:20: .*the source is missing`,
		`:22: groups.0: unknown key "vaules"`,
		`:25: clusters.b: no wave selects this cluster`,
		`:27: .*such as 3 or 25%`,
	}
	lines := strings.Split(err.Error(), "\n")
	require.Len(t, lines, len(want), err.Error())
	for i := range want {
		assert.Regexp(t, "^fleet.yaml"+want[i], lines[i])
	}
	assert.NotRegexp(t, "t0ken|hunter2", err.Error())
}

func TestAMalformedFileIsRejected(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "fleet.yaml:1: name is missing",
		"- a":                                 "fleet.yaml:1: want a map",
		"name: a\nclusters: [a]":              "fleet.yaml:2: clusters: want a map of names",
		"name: a\nclusters:\n  dev:":          "fleet.yaml:3: clusters.dev: the cluster has no connection settings",
		"name: a\nclusters:\n  ../x: {}":      "is not a valid cluster name",
		"name: a\nclusters: {a: {}, A: {}}":   "differ only in case",
		"name: a\nbackend: postgres://u:p@db": "fleet.yaml:2: backend: the URL contains a password",
		"name: a\nclusters:\n  a:\n    syncs:\n      p:\n":                   "fleet.yaml:5: clusters.a.syncs.p: this key has no value",
		"name: a\nclusters: {a: {values: {v: {name: web}}}}":                 "a map here is a reference",
		"name: a\nclusters: {a: {flux: {manifests: 'https://h/f?token=t'}}}": "may contain a token",
		"name: a\n  b: c": "fleet.yaml:2: not valid YAML",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, want)
	}
}
