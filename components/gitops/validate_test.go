package gitops_test

import (
	"strings"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/components/gitops"
)

type kustomizations = map[string]gitops.Kustomization

func valid() gitops.Sync {
	return gitops.Sync{Git: &gitops.Git{URL: pulumi.String("https://git.example.com/a/b")}, Kustomizations: kustomizations{"apps": {}}}
}

func TestValidate(t *testing.T) {
	text := pulumi.String("x")
	for want, change := range map[string]func(*gitops.Sync){
		"": func(s *gitops.Sync) { s.Git.Branch, s.Git.Commit = "main", strings.Repeat("a", 40) },

		"p: the source is missing; give one of git, oci, bucket and azureBlob": func(s *gitops.Sync) { s.Git = nil },
		"p.oci: git and oci are mutually exclusive; keep one":                  func(s *gitops.Sync) { s.OCI = &gitops.OCI{URL: pulumi.String("oci://a/b")} },
		"p.git.tag: branch and tag are mutually exclusive":                     func(s *gitops.Sync) { s.Git.Branch, s.Git.Tag = "a", "b" },
		"p.git.commit: Flux finds a commit only by its full hash":              func(s *gitops.Sync) { s.Git.Commit = "abc1234" },
		`p.git.semver: "newest" is not a semver range`:                         func(s *gitops.Sync) { s.Git.SemVer = "newest" },
		"p.git: knownHosts is missing; give the server's keys":                 func(s *gitops.Sync) { s.Git.URL = pulumi.String("git@host:a/b") },
		"p.git.password: must be set together with username":                   func(s *gitops.Sync) { s.Git.Password = text },
		"p.git.secretRef: username and secretRef are mutually exclusive":       func(s *gitops.Sync) { s.Git.Username, s.Git.Password, s.Git.SecretRef = text, text, "s" },
		"p.git.ca: not in PEM form":                                            func(s *gitops.Sync) { s.Git.CA = text },
		"p.interval: 1.5s is not a whole number of seconds":                    func(s *gitops.Sync) { s.Interval = 1500 * time.Millisecond },
		"p: kustomizations is missing":                                         func(s *gitops.Sync) { s.Kustomizations = nil },
		`p.kustomizations.My_App: "My_App" is not a valid Kubernetes name`:     func(s *gitops.Sync) { s.Kustomizations = kustomizations{"My_App": {}} },
		`p.kustomizations.a.path: "../x" is not a folder inside`:               func(s *gitops.Sync) { s.Kustomizations = kustomizations{"a": {Path: "../x"}} },
		`p.kustomizations.a.path: there is no value "regoin"`:                  func(s *gitops.Sync) { s.Kustomizations = kustomizations{"a": {Path: "${regoin}"}} },
		"p.kustomizations.a.patches.0: target is missing":                      func(s *gitops.Sync) { s.Kustomizations = kustomizations{"a": {Patches: []gitops.Patch{{Patch: "[]"}}}} },
		"p.receiver.type: unknown value \"githab\"; did you mean \"github\"?":  func(s *gitops.Sync) { s.Receiver = &gitops.Receiver{Type: "githab", Token: text} },

		`p.kustomizations.apps.dependsOn: this sync has no kustomization "infr"; did you mean "infra"?`: func(s *gitops.Sync) {
			s.Kustomizations = kustomizations{"apps": {DependsOn: []string{"infr"}}, "infra": {}}
		},
		"p.kustomizations.b.dependsOn: circular dependency: a -> b -> a": func(s *gitops.Sync) {
			s.Kustomizations = kustomizations{"a": {DependsOn: []string{"b"}}, "b": {DependsOn: []string{"a"}}}
		},
		"p.kustomizations.b: its Kustomization would be named flux-system/p-a, which p.a already uses": func(s *gitops.Sync) {
			s.Kustomizations = kustomizations{"a": {}, "b": {ObjectName: "p-a"}}
		},
		`p.kustomizations.a.path: city is "", which would make this the path of another folder`: func(s *gitops.Sync) {
			s.Kustomizations, s.Values = kustomizations{"a": {Path: "clusters/${city}"}}, pulumi.Map{"city": pulumi.String("")}
		},
		"p.kustomizations.a.path: key is secret": func(s *gitops.Sync) {
			s.Kustomizations, s.Secrets = kustomizations{"a": {Path: "${key}"}}, pulumi.Map{"key": text}
		},

		"p.values.vpc-id: Flux cannot substitute the name \"vpc-id\", which may hold only letters, digits and underscores; use vpc_id": func(s *gitops.Sync) {
			s.Values = pulumi.Map{"vpc-id": text}
		},
		"p.secrets.tls.crt: Flux cannot substitute":            func(s *gitops.Sync) { s.Secrets = pulumi.Map{"tls.crt": text} },
		"p.values.a_json: this is the name of a's JSON":        func(s *gitops.Sync) { s.Values = pulumi.Map{"a": text, "a_json": text} },
		"p.values.values_name: fluxfleet sets values_name":     func(s *gitops.Sync) { s.Values = pulumi.Map{"values_name": text} },
		"p.secrets.a: a is also one of the values":             func(s *gitops.Sync) { s.Values, s.Secrets = pulumi.Map{"a": text}, pulumi.Map{"a": text} },
		"p.values: with their JSON companions these values":    func(s *gitops.Sync) { s.Values = pulumi.Map{"big": pulumi.String(strings.Repeat("x", 600<<10))} },
		"p.values.a: has no value; give it one, such as \"\",": func(s *gitops.Sync) { s.Values = pulumi.Map{"a": nil} },
	} {
		sync := valid()
		change(&sync)
		err := gitops.Syncs{"p": sync}.Validate("flux-system", nil)
		if want == "" {
			assert.NoError(t, err)
		} else if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "\n", "one error gives one line")
		}
	}
}

func TestAPinnedSourceIsRarelyFetched(t *testing.T) {
	following, pinned := valid(), valid()
	pinned.Git.Commit = strings.Repeat("a", 40)
	complete := gitops.Syncs{"following": following, "pinned": pinned}.WithDefaults("flux-system")
	assert.Equal(t, time.Minute, complete["following"].Interval)
	assert.Equal(t, "main", complete["following"].Git.Branch)
	assert.Equal(t, 24*time.Hour, complete["pinned"].Interval)
	assert.Equal(t, 10*time.Minute, complete["pinned"].Kustomizations["apps"].Interval, "drift is still corrected")
	assert.Empty(t, following.Git.Branch, "the original changed")
}
