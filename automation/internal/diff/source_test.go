package diff_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"log"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/tests/lab"
)

func TestABuildSeesOnlyTheArtifact(t *testing.T) {
	before := files{"apps/one.yaml": named("one", "a: b"), "apps/draft.yaml": named("draft", "a: b"), "common/one.yaml": named("one", "a: b")}
	for name, c := range map[string]struct {
		after  files
		ignore string
		want   []string
	}{
		"a link is dropped":              {before.with("apps/one.yaml", linkTo+"../common/one.yaml"), "", []string{"- ConfigMap default/one"}},
		"a root .sourceignore":           {before.with(".sourceignore", "apps/draft.yaml\n"), "", []string{"- ConfigMap default/draft"}},
		"one saved on Windows":           {before.with(".sourceignore", "# drafts\r\napps/draft.yaml\r\n"), "", []string{"- ConfigMap default/draft"}},
		"a nested one":                   {before.with("apps/.sourceignore", "*.yaml\n!/one.yaml\n"), "", []string{"- ConfigMap default/draft"}},
		"an ignored file is no manifest": {before.with(".sourceignore", "apps/values.yaml\n", "apps/values.yaml", "a: ["), "", nil},
		"everything but one folder":      {before, "/*\n!/apps\n", nil},
		"the default rules":              {before.with("apps/.sops.yaml", "creation_rules: []"), "", nil},
	} {
		assert.Equal(t, c.want, diffOf(t, plan(t, before, c.after, ignoring(c.ignore))), name)
	}
	// Any rule of one's own turns Flux's default rules off.
	assert.NotEmpty(t, plan(t, nil, before.with("apps/.sops.yaml", "creation_rules: []"), ignoring("*.md")).Failures)

	outside := files{"rules": "apps/draft.yaml\n"}.write(t)
	assert.Empty(t, diffOf(t, plan(t, before, before.with(".sourceignore", linkTo+outside+"/rules"))), "a file of this machine was read")
}

func startGit(t *testing.T) *lab.Git {
	git, stop, err := lab.StartGit(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(stop)
	return git
}

func newRepository(t *testing.T, git *lab.Git, name string, content files) (*lab.Repository, string) {
	repository, err := git.NewRepository(t.Context(), name, t.TempDir())
	require.NoError(t, err)
	commit, err := repository.Push(t.Context(), content)
	require.NoError(t, err)
	return repository, commit
}

func tenantOf(kind, spec string) files {
	return files{
		"apps/source.yaml": sourceObject(kind, "team", spec),
		"apps/team.yaml":   kustomization("team", "prune: true, sourceRef: {kind: "+kind+", name: team}"),
	}
}

// builtBy returns the ConfigMaps that a revision leads to.
func builtBy(t *testing.T, revision files, options ...option) (names []string) {
	for _, b := range build(t, revision, options...).Objects {
		if b.GetKind() == "ConfigMap" {
			names = append(names, b.GetName())
		}
	}
	return names
}

func TestANestedGitSourceIsFollowed(t *testing.T) {
	git := startGit(t)
	team, first := newRepository(t, git, "team", files{"a/x.yaml": named("first", "a: b")})
	_, err := team.Run(t.Context(), []string{"tag", "-am", "one", "v1.0.0"}, []string{"push", "--tags"})
	require.NoError(t, err)
	_, err = team.Push(t.Context(), files{"a/x.yaml": named("second", "a: b"), "b/y.yaml": named("other", "a: b")})
	require.NoError(t, err)
	at := func(settings string) files { return tenantOf("GitRepository", "url: '"+team.URL+"', "+settings) }

	for settings, want := range map[string][]string{
		"ref: {branch: main}":                        {"second", "other"},
		"ref: {branch: main, tag: v1.0.0}":           {"first"},
		"ref: {tag: v1.0.0, semver: 2.x}":            {"first"},
		"ref: {semver: 1.x}":                         {"first"},
		"ref: {name: refs/heads/main, semver: 1.x}":  {"second", "other"},
		"ref: {commit: " + first + "}":               {"first"},
		"ref: {branch: main}, sparseCheckout: [./b]": {"other"},
		"ref: {branch: main}, ignore: /b":            {"second"},
		"ref: {tag: v1.0.0}, include: [{repository: {name: platform}, fromPath: shared, toPath: a/more}]": {"shared", "first"},
	} {
		assert.Equal(t, want, builtBy(t, at(settings).with("shared/z.yaml", named("shared", "a: b"))), settings)
	}

	p := plan(t, at("ref: {tag: v1.0.0}"), at("ref: {branch: main}"))
	assert.Subset(t, diffOf(t, p), []string{"+ ConfigMap default/second", "- ConfigMap default/first"})
	assert.Regexp(t, "what is pushed to GitRepository flux/team after [0-9a-f]{8}, since the run does not pin", p.Unpredicted)
	assert.Empty(t, plan(t, nil, at("ref: {commit: "+first+"}")).Unpredicted)
	assert.Regexp(t, "^apps/team.yaml:6: .* has no branch master", plan(t, nil, at("ref: {}")).Failures[0])

	// A tenant's own mistake stops only a run that brings it to the cluster.
	_, err = team.Push(t.Context(), files{"a/x.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: nowhere}}"})
	require.NoError(t, err)
	p = plan(t, at("ref: {branch: main}"), at("ref: {branch: main}"))
	assert.Empty(t, p.Failures)
	assert.Regexp(t, "GitRepository flux/team: a/x.yaml:1: ConfigMap nowhere has no namespace", p.Warnings)
	assert.Len(t, plan(t, at("ref: {tag: v1.0.0}"), at("ref: {branch: main}")).Failures, 1)
}

func TestCredentialsGoOnlyWhereTheyAlreadyGo(t *testing.T) {
	git := startGit(t)
	team, _ := newRepository(t, git, "team", files{"x.yaml": named("private", "a: b")})
	url := git.HTTPS + team.Path
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	login := "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: flux}, data: {username: " + encode(git.Username) +
		", password: " + encode(git.Password) + ", ca.crt: " + encode(git.CA) + "}}"
	revision := tenantOf("GitRepository", "url: '"+url+"', ref: {branch: main}, secretRef: {name: login}")
	liveAt := func(url string) option {
		return onCluster(parseAll(t, login+"\n---\n"+sourceObject("GitRepository", "team", "url: '"+url+"', secretRef: {name: login}"))...)
	}
	syncAt := func(url string) option {
		return func(in *diff.Input) {
			*in.Syncs["platform"].Git = gitops.Git{URL: pulumi.String(url), Username: pulumi.String(git.Username), Password: pulumi.String(git.Password), CA: pulumi.String(git.CA)}
		}
	}

	assert.Equal(t, []string{"private"}, builtBy(t, revision, liveAt(url)))
	assert.Equal(t, []string{"private"}, builtBy(t, revision, syncAt(url)))
	assert.Equal(t, []string{"private"}, builtBy(t, revision.with("apps/login.yaml", login)), "the commit's own Secret")
	assert.Empty(t, builtBy(t, revision, liveAt(git.HTTPS+"/other.git")))
	assert.Empty(t, builtBy(t, revision, onCluster(parseAll(t, login)...)))
	assert.Empty(t, builtBy(t, revision, syncAt(git.HTTPS+"/other.git")))

	p := plan(t, nil, tenantOf("GitRepository", "url: '"+git.HTTP+"/${password}', ref: {branch: main}"))
	assert.Equal(t, []string{"Kustomization flux/team reads GitRepository flux/team, but its settings contain a secret, or a value that only the cluster has"}, p.Unchecked)
}

func archiveOf(t *testing.T, content files) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	writer := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(content)) {
		require.NoError(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content[name]))}))
		_, err := io.WriteString(writer, content[name])
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	require.NoError(t, zipped.Close())
	return archive.Bytes()
}

// startRegistry returns the host and port of a real OCI registry.
func startRegistry(t *testing.T) string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "http://")
}

func pushLayer(t *testing.T, address, mediaType string, archive []byte) {
	image, err := mutate.AppendLayers(empty.Image, static.NewLayer(archive, types.MediaType(mediaType)))
	require.NoError(t, err)
	tag, err := name.NewTag(address)
	require.NoError(t, err)
	require.NoError(t, remote.Write(tag, image))
}

func TestANestedOCISourceIsFollowed(t *testing.T) {
	address := startRegistry(t) + "/team"
	for _, tag := range []string{"1.0.0", "1.2.0", "2.0.0"} {
		pushLayer(t, address+":"+tag, "application/vnd.cncf.flux.content.v1.tar+gzip", archiveOf(t, files{"x.yaml": named("v"+tag, "a: b")}))
	}
	at := func(settings string) files { return tenantOf("OCIRepository", "url: 'oci://"+address+"', "+settings) }
	assert.Equal(t, []string{"v1.2.0"}, builtBy(t, at("ref: {semver: 1.x}")))
	assert.Equal(t, []string{"v1.0.0"}, builtBy(t, at(`ref: {semver: 1.x, semverFilter: '\.0\.'}`)))
	assert.Regexp(t, "the registry has no oci://.*:3.0.0", plan(t, nil, at("ref: {tag: 3.0.0}")).Failures)
	assert.Regexp(t, "no layer of the selected media type", plan(t, nil, at("ref: {tag: 1.0.0}, layerSelector: {mediaType: other}")).Failures)
}

func TestAnArtifactGeneratorIsFollowed(t *testing.T) {
	content := files{
		"apps/a-team.yaml":   kustomization("team", "sourceRef: {kind: ExternalArtifact, name: web}"),
		"src/Web/a.yaml":     named("a", "a: b"),
		"src/Web/sub/b.yaml": named("b", "a: b"),
		"src/Web/.sops.yaml": "creation_rules: []",
		"over/a.yaml":        "metadata: {name: merged}",
		"packed/c.tgz":       string(archiveOf(t, files{"c.yaml": named("c", "a: b")})),
	}
	generating := func(spec string) files {
		// The generator is applied later than the Kustomization that needs it.
		return content.with("apps/z.yaml", kustomization("z", "path: z"), "z/generator.yaml", "apiVersion: source.extensions.fluxcd.io/v1beta1\nkind: ArtifactGenerator\n"+
			"metadata: {name: parts, namespace: flux}\nspec: {sources: [{alias: repo, kind: GitRepository, name: platform}], "+spec+"}\n")
	}
	copying := func(rules string) files { return generating("artifacts: [{name: web, copy: [" + rules + "]}]") }
	const all = "{from: '@repo/src/Web/**', to: '@artifact/'}"
	for rules, want := range map[string][]string{
		all: {"a", "b"},
		"{from: '@repo/src/Web/**', to: '@artifact/', exclude: ['sub/**']}":                 {"a"},
		"{from: '@repo/src/Web', to: '@artifact/x/', exclude: [a.yaml]}":                    {"b"},
		"{from: '@repo/src/*/a.yaml', to: '@artifact/'}":                                    {"a"},
		all + ", {from: '@repo/over/a.yaml', to: '@artifact/a.yaml', strategy: Merge}":      {"merged", "b"},
		all + ", {from: '@repo/packed/*.tgz', to: '@artifact/unpacked', strategy: Extract}": {"a", "b", "c"},
	} {
		assert.Equal(t, want, builtBy(t, copying(rules)), rules)
	}
	assert.Equal(t, []string{"a", "b"}, builtBy(t, generating("pathPattern: '@repo/src/{app}', artifacts: [{name: '{app}', copy: [{from: '@repo/src/{app}/**', to: '@artifact/'}]}]")))

	assert.Regexp(t, "z/generator.yaml:4: ArtifactGenerator flux/parts: @repo/gone/.. matches no file", plan(t, nil, copying("{from: '@repo/gone/**', to: '@artifact/'}")).Failures)
	broken := copying(all).with("src/Web/sub/b.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}")
	assert.Regexp(t, "^src/Web/sub/b.yaml:1: ", plan(t, nil, broken).Failures[0])
}
