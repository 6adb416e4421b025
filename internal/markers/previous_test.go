package markers

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var generated = "apiVersion: apps/v1\n" + pod(
	`{"c[name=app].image": "ns:app", "values.tag": "ns:side:tag", "values.digest": "ns:side:digest", "args[0]": "ns:app"}`, `c:
- name: other
  image: acme/other:1
- name: app
  image: acme/app:1
values:
  repository: acme/side
  tag: v1
  digest: ""
args:
- acme/app:1
`)

func TestValuesThatFluxWroteSurviveRegeneration(t *testing.T) {
	committed := afterFlux(t, filter(t, generated))
	require.Contains(t, committed, `tag: "0362525"`)
	assert.Equal(t, committed, filter(t, generated, stream(t, committed)...))

	const app, tag = `"image":"acme/app:2.0.0"`, `"tag":"0362525"`
	for name, c := range map[string]struct {
		changes []string
		want    []string
		note    string
	}{
		"containers in another order": {[]string{"- name: other\n  image: acme/other:1\n", ""}, []string{app, tag}, ""},
		"items in another order":      {[]string{"args:\n", "args:\n- x\n", "args[0]", "args[1]"}, []string{`["x","acme/app:2.0.0"]`}, ""},
		"a new API version":           {[]string{"apps/v1", "apps/v2"}, []string{app, tag}, ""},
		"another spelling":            {[]string{"acme/app:1", "docker.io/acme/app:1"}, []string{app}, ""},
		"a placeholder":               {[]string{"acme/app:1", `""`}, []string{app}, ""},
		"another repository":          {[]string{"image: acme/app:1", "image: host:5000/app"}, []string{`"image":"host:5000/app"`, tag}, "changed from acme/app to host:5000/app"},
		"another chart repository":    {[]string{"acme/side", "acme/new"}, []string{app, `"tag":"v1"`, `"digest":""`}, "changed from acme/side to acme/new"},
		"another chart registry":      {[]string{"values:\n", "values:\n  registry: ghcr.io\n"}, []string{`"tag":"v1"`}, "to ghcr.io/acme/side"},
		"another policy":              {[]string{"ns:app", "ns:stable"}, []string{`"image":"acme/app:1"`, tag}, "policy changed from ns:app to ns:stable"},
		"another container":           {[]string{"name=app", "name=new", "name: app", "name: new"}, []string{`"image":"acme/app:1"`, tag}, ""},
		"another object":              {[]string{"name: web", "name: web\n  namespace: two"}, []string{`"image":"acme/app:1"`, `"tag":"v1"`}, ""},
	} {
		result, err := Apply(stream(t, strings.NewReplacer(c.changes...).Replace(generated)), stream(t, committed))
		require.NoError(t, err, name)
		for _, want := range c.want {
			assert.Contains(t, asJSON(t, result.Files[0].Text)[0], want, name)
		}
		assert.Contains(t, result.Notes.Error(), c.note, name)
		assert.Equal(t, c.note == "", len(result.Notes) == 0, name)
	}
}

func TestATagIsCarriedOverOnlyForTheSameRepository(t *testing.T) {
	const (
		kustomize = `{"images[0].digest": "ns:side:digest", "images[0].newName": "ns:side:name", "images[0].newTag": "ns:side:tag"}`
		env       = "env:\n- name: REPO\n  value: acme/side\n- name: TAG\n  value: v1\n"
		flat      = "image: acme/app\nsideImage: acme/side\nsideTag: v1\n"
	)
	for name, c := range map[string]struct {
		markers, body string
		// changed is a repository that the generator then replaces.
		changed   string
		isCarried bool
	}{
		"a name that Flux fills in":  {kustomize, "images:\n- digest: ''\n  name: side\n  newName: ''\n  newTag: ''\n", "", true},
		"a marked name elsewhere":    {`{"env[0].value": "ns:side:name", "env[1].value": "ns:side:tag"}`, env, "acme/side", false},
		"a label for a marked image": {`{"c.image": "ns:side", "labels.version": "ns:side:tag"}`, "c:\n  image: acme/side:v1\nlabels:\n  version: v1\n", "acme/side", false},
		"keys with one prefix":       {`{"sideTag": "ns:side:tag"}`, flat, "acme/side", false},
		"the keys of another image":  {`{"sideTag": "ns:side:tag"}`, flat, "acme/app", true},
		"a kustomization's name":     {`{"images[0].newTag": "ns:side:tag"}`, "images:\n- name: acme/side\n  newTag: v1\n", "acme/side", false},
	} {
		in := pod(c.markers, c.body)
		committed := stream(t, afterFlux(t, filter(t, in)))
		assert.Contains(t, filter(t, in, committed...), "0362525", name)
		if c.changed != "" {
			out := filter(t, strings.Replace(in, c.changed, "acme/new", 1), committed...)
			assert.Equal(t, c.isCarried, strings.Contains(out, "0362525"), name)
		}
	}
}

func TestATagIsCarriedOverAsItWasTyped(t *testing.T) {
	previous := stream(t, "kind: Pod\nmetadata: {name: web}\ntag: 0362525 # {\"$imagepolicy\": \"ns:app:tag\"}\n")
	assert.Contains(t, filter(t, pod(`{"tag": "ns:app:tag"}`, "tag: v1\n"), previous...), `tag: "0362525" #`)
}

func TestAnEmptyPreviousFileIsNoted(t *testing.T) {
	result, err := Apply(stream(t, generated), stream(t, ""))
	require.NoError(t, err)
	assert.Contains(t, result.Notes.Error(), "no image is carried over")
}

func TestOverlaysKeepTheirOwnValues(t *testing.T) {
	overlay := func(tag string) string {
		return "kind: Kustomization\nimages:\n- name: app\n  newTag: " + tag + ` # {"$imagepolicy": "ns:app:tag"}` + "\n"
	}
	previous := readAll(t, folder(t, files{"dev/kustomization.yaml": overlay("v3"), "prod/kustomization.yaml": overlay("v2")}))
	result, err := Apply(readAll(t, folder(t, files{"dev/kustomization.yaml": overlay("v1"), "prod/kustomization.yaml": overlay("v1")})), previous)
	require.NoError(t, err)
	require.Len(t, result.Files, 2)
	assert.Equal(t, []string{overlay("v3"), overlay("v2")}, []string{result.Files[0].Text, result.Files[1].Text})

	_, err = Apply(stream(t, overlay("v1")), previous)
	assert.ErrorContains(t, err, "images[name=app].newTag had one value at")
}

func TestGeneratedFilesAreCurrentWhateverFluxDidToThem(t *testing.T) {
	fresh := "---\n" + generated + "---\nkind: Service\nmetadata:\n    name:  web\n    annotations: {}\nport: 80\nsecret: hunter2\n"
	committed := afterFlux(t, filter(t, fresh))
	require.NotContains(t, committed, "annotations: {}")
	require.False(t, strings.HasPrefix(committed, "---"))
	stale, err := Compare(stream(t, committed), stream(t, "["+asJSON(t, fresh)[1]+","+asJSON(t, fresh)[0]+"]"))
	require.NoError(t, err)
	assert.Empty(t, stale)

	for want, changes := range map[string][]string{
		"in:22: Service web: port differs":             {"port: 80", `port: "80"`},
		"Service web: secret differs":                  {"hunter2", "hunter3"},
		"Service web: extra differs":                   {"port: 80", "port: 80\nextra: 1"},
		"Pod web: c[name=other].image differs":         {"acme/other:1", "acme/other:2"},
		"Pod web: c[name=app].image differs":           {"image: acme/app:1", "image: acme/new:1"},
		"Service web: secret differs from":             {"hunter2", "hunter2 " + appMarker},
		"Service web: it is no longer generated":       {"name:  web", "name: www"},
		"Service www: it is generated, but is missing": {"name:  web", "name: www"},
	} {
		stale, err := Compare(stream(t, committed), stream(t, strings.NewReplacer(changes...).Replace(fresh)))
		require.NoError(t, err)
		assert.Contains(t, stale.Error(), want)
		assert.NotContains(t, stale.Error(), "hunter")
	}
}
