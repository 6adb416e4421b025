package markers

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/oracle"
)

func migrated(t *testing.T, dir string) Migration {
	t.Helper()
	migration, err := Migrate(readAll(t, dir), MigrateOptions{Namespace: "ns", PoliciesPath: filepath.Join(dir, "policies.yaml")})
	require.NoError(t, err)
	require.NoError(t, Write(migration.Files))
	return migration
}

func v1Object(kind, annotations, spec string) string {
	return "kind: " + kind + "\nmetadata:\n  name: web\n  annotations:\n    " + strings.ReplaceAll(annotations, "; ", "\n    ") + "\nspec: " + spec + "\n"
}

const automated = `fluxcd.io/automated: "true"; `

func TestMigratedMarkersUpdateTheSameFieldsAsFluxV1(t *testing.T) {
	const chart = automated + "fluxcd.io/tag.chart-image: semver:~1"
	for _, c := range []struct{ kind, annotations, spec, policy, image, want string }{
		{"Deployment", automated + "fluxcd.io/tag.a: semver:~1", "{template: {spec: {containers: [{name: a, image: 'h:5000/app:1'}]}}}", "web-a", "h:5000/app", `"image":"NAME:9"`},
		{"CronJob", `flux.weave.works/automated: true; flux.weave.works/tag.web: semver:~1`,
			"{jobTemplate: {spec: {template: {spec: {initContainers: [{name: web, image: app}]}}}}}", "web", "app", `"image":"NAME:9"`},
		{"HelmRelease", chart, "{values: {image: 'app:1'}}", "web", "app", `{"image":"NAME:9"}`},
		{"HelmRelease", chart, "{values: {image: app, tag: 1.0}}", "web", "app", `{"image":"NAME","tag":"9"}`},
		{"HelmRelease", chart, "{values: {image: {repository: app, tag: ''}}}", "web", "app", `{"repository":"NAME","tag":"9"}`},
		{"HelmRelease", chart, "{values: {image: {registry: h.io, repository: app, tag: v1}}}", "web", "h.io/app", `{"registry":"h.io","repository":"app","tag":"9"}`},
		{"HelmRelease", automated + "filter.fluxcd.io/db: semver:~1", "{values: {db: {image: {repository: app, tag: v1}}}}", "web-db", "app", `{"repository":"NAME","tag":"9"}`},
		{"HelmRelease", automated + "repository.fluxcd.io/x: a.image; tag.fluxcd.io/x: a.v; filter.fluxcd.io/x: semver:~1",
			"{values: {a: {image: app, v: v1}}}", "web-x", "app", `{"image":"NAME","v":"9"}`},
	} {
		dir := folder(t, files{"a.yaml": v1Object(c.kind, c.annotations, c.spec)})
		assert.Empty(t, migrated(t, dir).Undecided, c.spec)
		assert.Equal(t, []string{
			`{"apiVersion":"image.toolkit.fluxcd.io/v1","kind":"ImageRepository","metadata":{"name":"app","namespace":"ns"},"spec":{"image":"` + c.image + `","interval":"5m"}}`,
			`{"apiVersion":"image.toolkit.fluxcd.io/v1","kind":"ImagePolicy","metadata":{"name":"` + c.policy + `","namespace":"ns"},"spec":{"imageRepositoryRef":{"name":"app"},"policy":{"semver":{"range":"~1"}}}}`,
		}, asJSON(t, contentOf(t, dir)["policies.yaml"]))
		report := checked(t, dir, CheckOptions{})
		assert.Empty(t, append(report.Errors, report.Warnings...))
		assert.Empty(t, migrated(t, dir).Files, "a second run must change nothing")

		require.NoError(t, oracle.Update(dir, oracle.Policies{"ns:" + c.policy: {Name: "NAME", Tag: "9"}}))
		updated := asJSON(t, contentOf(t, dir)["a.yaml"])[0]
		assert.Contains(t, updated, c.want)
		assert.Contains(t, updated, `"metadata":{"name":"web"}`)
	}
}

func TestWhatHasNoEquivalentIsReportedAndNeverGuessed(t *testing.T) {
	const containers = "{containers: [{name: a, image: 'app:1'}]}"
	for text, want := range map[string]string{
		v1Object("Pod", automated+"x: z", containers):                                                                             ":5: Pod web: a: Flux v1 selected the most recently built tag that matches glob:*",
		v1Object("Pod", automated+"fluxcd.io/tag.a: main-*", containers):                                                          ":6: Pod web: a: Flux v1 selected the most recently built tag",
		v1Object("Pod", automated+"fluxcd.io/tag.a: regexp:^1", containers):                                                       "filterTags (pattern, extract)",
		v1Object("Pod", automated+"fluxcd.io/tag.a: semver:one", containers):                                                      `"one" is not a valid semver range`,
		v1Object("Pod", automated+"fluxcd.io/tag.aa: semver:1", containers):                                                       `this filter is for "aa", which is not one of its images; did you mean "a"?`,
		v1Object("Pod", automated+"fluxcd.io/tag.a: semver:1", "{containers: [{name: a, image: 'app:1@sha256:1'}]}"):              "is pinned to a digest",
		v1Object("Pod", automated+"fluxcd.io/tag.a: semver:1", "{containers: [{name: a, image: '${HOST}/app:1'}]}"):               `"${HOST}/app" is not a repository`,
		v1Object("HelmRelease", automated+"x: z", "{values: {}}"):                                                                 "has no image where Flux v1 looks",
		v1Object("HelmRelease", automated+"repository.fluxcd.io/x: b", "{values: {a: 1}}"):                                        "spec.values.b matches nothing",
		v1Object("HelmRelease", automated+"filter.fluxcd.io/chart-image: semver:1", "{values: {registry: h.io, image: 'app:1'}}"): "its tag has no field of its own",
	} {
		migration := migrated(t, folder(t, files{"a.yaml": text}))
		assert.Contains(t, migration.Undecided.Error(), want)
		assert.Empty(t, migration.Files, want)
	}
	for _, annotations := range []string{`fluxcd.io/automated: "false"`, automated + `fluxcd.io/locked: "true"`, automated + `fluxcd.io/ignore: "true"`} {
		migration := migrated(t, folder(t, files{"a.yaml": v1Object("Pod", annotations+"; fluxcd.io/tag.a: semver:1", containers)}))
		assert.Contains(t, migration.Notes.Error(), "not migrated")
		assert.Empty(t, migration.Files, annotations)
	}
}

func TestTheWorkloadsOfAListAreMigrated(t *testing.T) {
	item := asJSON(t, v1Object("Pod", automated+"fluxcd.io/tag.web: semver:1", "{containers: [{name: web, image: 'app:1'}]}"))[0]
	dir := folder(t, files{"a.yaml": "apiVersion: v1\nkind: List\nitems:\n- " + item + "\n"})
	migrated(t, dir)
	require.NoError(t, oracle.Update(dir, oracle.Policies{"ns:web": {Name: "app", Tag: "9"}}))
	assert.Contains(t, contentOf(t, dir)["a.yaml"], "app:9")
}

func TestPullSecretsThatFluxV1ScannedWithAreNoted(t *testing.T) {
	spec := "{template: {spec: {imagePullSecrets: [{name: login}], containers: [{name: web, image: 'acme/app:1'}]}}}"
	migration := migrated(t, folder(t, files{"a.yaml": v1Object("Deployment", automated+"fluxcd.io/tag.web: semver:1", spec)}))
	assert.Contains(t, migration.Notes.Error(), "a.yaml:7: Deployment web: Flux v1 scanned with its imagePullSecrets")
}

func TestObjectsAreSharedAndNamesNeverClash(t *testing.T) {
	workload := func(image, versions string) string {
		return v1Object("Pod", automated+"fluxcd.io/tag.web: semver:"+versions, "{containers: [{name: web, image: '"+image+":1'}]}")
	}
	dir := folder(t, files{"a.yaml": workload("a/app", "1") + "---\nkind: Secret\ndata: {a: hunter2}\n", "b.yaml": workload("a/app", "1")})
	assert.NotContains(t, migrated(t, dir).Text, "hunter2")
	require.NoError(t, Write([]File{{Path: filepath.Join(dir, "c.yaml"), Text: workload("b/app", "1")}, {Path: filepath.Join(dir, "d.yaml"), Text: workload("a/app", "2")}}))
	migrated(t, dir)

	content := contentOf(t, dir)
	assert.Len(t, asJSON(t, content["policies.yaml"]), 2+3)
	for name, policy := range map[string]string{"a.yaml": "web", "b.yaml": "web", "c.yaml": "web-2", "d.yaml": "web-3"} {
		assert.Contains(t, content[name], `"ns:`+policy+`"`)
	}
	assert.Contains(t, content["policies.yaml"], "name: app-2\n  policy:\n    semver:\n      range: \"1\"")
}
