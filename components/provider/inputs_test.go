package provider

import (
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/components/fluxtest"
)

func TestOutputsAreTakenExactlyWhereTheSchemaSays(t *testing.T) {
	fluxtest.Run(t, func(ctx *pulumi.Context) error {
		for token, c := range components() {
			for _, p := range placesOf(t, token)[1:] {
				decode := func(v property.Value) error {
					err := inputs{values: p.with(property.Map{}, v)}.decode(ctx, reflect.New(c.args))
					if err != nil {
						return wordingOf("nodejs", c.args, property.Map{}).reword(err)
					}
					return nil
				}
				unknown, secret := property.New(property.Computed), property.New("hunter2").WithSecret(true)
				if !p.Plain {
					assert.NoError(t, decode(unknown))
					assert.NoError(t, decode(secret))
					continue
				}
				assert.ErrorContains(t, decode(unknown), p.path.String()+": is an output that is not known yet")
				assert.ErrorContains(t, decode(secret), p.path.String()+": is secret")
				assert.NotContains(t, decode(secret).Error(), "hunter2")
				if p.named != nil && p.named.Enum == nil {
					assert.ErrorContains(t, decode(property.New(map[string]property.Value{"colour": secret})), p.path.String()+`: unknown key "colour"`)
				}
			}
		}
		return nil
	})
}

func TestTheSchemasEnumsAndRequiredKeysAreThoseOfTheValidation(t *testing.T) {
	isChecked := map[string]bool{}
	for _, token := range tokens {
		example := exampleInputs(t, token)
		for _, p := range placesOf(t, token) {
			if p.named == nil || p.Ref != "" && isChecked[p.Ref] {
				continue
			}
			isChecked[p.Ref] = true
			for _, key := range p.named.Required {
				assert.Regexp(t, key+"( is missing|: url is missing)", errorOf(t, "nodejs", token, p.with(example, property.New(property.Map{}))), p.path.String())
			}
			if p.named.Enum != nil {
				assert.Regexp(t, regexp.QuoteMeta(p.path.String())+`: unknown .*"bogus"`, errorOf(t, "nodejs", token, p.with(example, property.New("bogus"))))
			}
			for _, allowed := range p.named.Enum {
				assert.NotContains(t, errorOf(t, "nodejs", token, p.with(example, property.New(allowed.Value))), p.path.String()+": unknown")
			}
		}
	}
}

// An SDK sends a default as if the user had written it.
func TestTheSchemasDefaultsChangeNothing(t *testing.T) {
	const sync = `{git: {url: "https://dev.azure.com/acme/p/_git/x"}, kustomizations: {x: {}}, values: {a: b}`
	samples := map[string]string{
		kubernetesToken: `{flux: {}, syncs: {x: ` + sync + `, images: {x: {repository: example.com/x, semver: 1.x}}, imageUpdates: {git: {provider: generic}}}}}`,
		eksToken:        `{cluster: "` + eksCluster + `", roles: {}, syncs: {x: {oci: {url: "` + ecr + `", verify: {}}, kustomizations: {}}}}`,
		aksToken:        `{cluster: "` + aksCluster + `", extension: {}, configurations: {x: {}}, syncs: {x: ` + sync + `}}}`,
	}
	isTried := map[string]bool{}
	for _, token := range tokens {
		sample := parse(t, samples[token], true)
		given := resource.ToResourcePropertyValue(property.New(sample))
		withDefaults := sample
		for _, p := range placesOf(t, token) {
			if p.Default == nil {
				continue
			}
			_, hasParent := p.path[:len(p.path)-1].Get(given)
			isTried[p.path.String()] = isTried[p.path.String()] || hasParent
			if hasParent {
				var value any
				require.NoError(t, json.Unmarshal(p.Default, &value))
				withDefaults = p.with(withDefaults, resource.FromResourcePropertyValue(resource.NewPropertyValue(value)))
			}
		}
		if samples[token] != "" {
			assert.Equal(t, resourcesOf(fluxtest.Run(t, throughPlugin(token, sample))), resourcesOf(fluxtest.Run(t, throughPlugin(token, withDefaults))))
		}
	}
	for path, tried := range isTried {
		assert.True(t, tried, "no sample has a place for %s", path)
	}
}

func TestABadInputIsNamedInTheProgramsLanguage(t *testing.T) {
	const git = `git: {url: "https://git.example.com/a"}`
	for _, c := range []struct{ token, inputs, inTypeScript, inPython string }{
		{
			kubernetesToken, `syncs: {team-a: {` + git + `, kustomizations: {apps: {dependOn: []}}}}`,
			`syncs["team-a"].kustomizations.apps: unknown key "dependOn"; did you mean "dependsOn"?`,
			`syncs["team-a"].kustomizations.apps: unknown key "dependOn"; did you mean "depends_on"?`,
		},
		{
			kubernetesToken, `syncs: {a: {` + git + `, kustomizations: {apps: {substituteFrom: [{kind: secretRef, name: a}]}}}}`,
			`syncs.a.kustomizations.apps.substituteFrom[0].kind: unknown value "secretRef"`,
			`syncs.a.kustomizations.apps.substitute_from[0].kind: unknown value "secretRef"`,
		},
		{
			kubernetesToken, `syncs: {a: {` + git + `, kustomizations: {}, helmValues: {}, values: {secretRef: null}}}`,
			`syncs.a.values.secretRef: has no value`, `syncs.a.values.secretRef: has no value`,
		},
		{
			eksToken, `{cluster: "` + eksCluster + `", flux: {registryCredentials: {username: a, password: b}}}`,
			`flux: imagePullSecret is missing; give a name for the Secret that holds registryCredentials`,
			`flux: image_pull_secret is missing; give a name for the Secret that holds registry_credentials`,
		},
		{kubernetesToken, `flux: {patches: [{patch: "{kind: Missing, metadata: {name: a}}"}]}`, `flux.patches: kustomize cannot`, `flux.patches: kustomize cannot`},
		{kubernetesToken, `flux: {timeout: 30}`, `flux.timeout: want a duration with its unit`, `flux.timeout: want a duration`},
		{kubernetesToken, `flux: {version: 2.9}`, `flux.version: an unquoted number`, `flux.version: an unquoted number`},
		{kubernetesToken, `builtIns: {a: null}`, `builtIns.a: has no value`, `built_ins.a: has no value`},
		{kubernetesToken, `clusterId: a`, `clusterId: needs kubeconfig or context`, `cluster_id: needs kubeconfig or context`},
		{kubernetesToken, `kubeconfig: "${}"`, `kubeconfig is empty`, `kubeconfig is empty`},
		{eksToken, `{cluster: "` + eksCluster + `", kubeconfig: ""}`, `kubeconfig is empty`, `kubeconfig is empty`},
		{rolesToken, `kubeconfig: a`, `unknown key "kubeconfig"`, `unknown key "kubeconfig"`},
		{agentToken, `{git: {sshKey: a}, identities: [b]}`, "\ngit.sshKey: ", "\ngit.ssh_key: "},
		{agentToken, `identities: [b]`, "\nidentities[0]: ", "\nidentities[0]: "},
	} {
		assert.Contains(t, errorOf(t, "nodejs", c.token, parse(t, c.inputs, true)), c.inTypeScript)
		assert.Contains(t, errorOf(t, "python", c.token, parse(t, c.inputs, true)), c.inPython)
	}
}

func TestWhatIsNotDataIsRefused(t *testing.T) {
	example := exampleInputs(t, kubernetesToken)
	missingOutput := property.Value{}.WithDependencies([]resource.URN{networkURN})
	wholeResource := property.New(property.ResourceReference{URN: networkURN})
	for _, c := range []struct {
		path    resource.PropertyPath
		value   property.Value
		message string
	}{
		{resource.PropertyPath{"kubeconfig"}, missingOutput, "is an output that has no value"},
		{resource.PropertyPath{"syncs", "platform", "values", "a"}, missingOutput, "has no value"},
		{resource.PropertyPath{"syncs", "platform", "secrets", "a"}, missingOutput.WithSecret(true), "has no value"},
		{resource.PropertyPath{"kubeconfig"}, wholeResource, "is a resource"},
		{resource.PropertyPath{"kubeconfig"}, property.New(property.Map{}).WithSecret(true), "want text"},
		{resource.PropertyPath{"syncs", "platform", "helmValues", "a", 0}, wholeResource, "is a resource"},
	} {
		assert.Contains(t, errorOf(t, "nodejs", kubernetesToken, place{path: c.path}.with(example, c.value)), c.path.String()+": "+c.message)
	}
}

func TestAKnownOutputMayHoldSeveralSettings(t *testing.T) {
	secretValues := property.New(map[string]property.Value{"a": property.New("hunter2"), "b": property.New([]property.Value{property.New("hunter2")})}).WithSecret(true)
	values := place{path: resource.PropertyPath{"syncs", "platform", "values"}}.with(exampleInputs(t, kubernetesToken), secretValues)
	values = values.Set("syncs", values.Get("syncs").WithDependencies([]resource.URN{networkURN}))
	stack := fluxtest.Run(t, throughPlugin(kubernetesToken, values))
	assert.Equal(t, "hunter2", stack.Object("Secret", "platform-secrets").Decoded("data.a"))
	assert.Equal(t, `["hunter2"]`, stack.Object("Secret", "platform-secrets").Decoded("data.b"))
	assert.Empty(t, stack.Exposing("hunter2"))
}

func TestNoErrorQuotesASecret(t *testing.T) {
	for _, token := range []string{rolesToken, aksToken, agentToken} {
		hidden := 0
		for _, p := range placesOf(t, token)[1:] {
			if p.Plain || p.path[0] == "syncs" || p.path[0] == "flux" {
				continue
			}
			values := p.with(exampleInputs(t, token), property.New("hunter2").WithSecret(true))
			if _, err := (fluxtest.Options{}).Try(t, throughPlugin(token, values)); err != nil {
				message := wordingOf("nodejs", components()[token].args, values).reword(err).Error()
				assert.NotContains(t, message, "hunter2")
				hidden += strings.Count(message, "[secret] is not")
			}
		}
		assert.Positive(t, hidden, token)
	}
}

func TestAnInvalidOutputIsNamedByItsPath(t *testing.T) {
	for output, shown := range map[string]string{"${sops}": `"sops"`, "${!sops}": `\[secret\]`} {
		values := parse(t, `{cluster: "`+aksCluster+`", access: {keyVault: ["`+output+`"]}}`, true)
		_, err := fluxtest.Options{}.Try(t, throughPlugin(aksToken, values.Set("syncs", exampleInputs(t, aksToken).Get("syncs"))))
		require.Error(t, err)
		assert.Regexp(t, `^access.key_vault\[0\]: `+shown+` is not the right kind`, wordingOf("python", components()[aksToken].args, values).reword(err))
	}
}

func TestALongSecretIsHiddenWithoutQuotesToo(t *testing.T) {
	values := property.NewMap(map[string]property.Value{"a": property.New([]property.Value{property.New("git"), property.New("open-sesame")}).WithSecret(true)})
	w := wordingOf("python", components()[kubernetesToken].args, values)
	assert.EqualError(t, w.reword(errors.New(`git: "git" or open-sesame lacks enableSecretMutable`)), "git: [secret] or [secret] lacks enable_secret_mutable")
}

func TestEachKeyHasASimpleNameInPython(t *testing.T) {
	for _, c := range components() {
		for key := range wordingOf("python", c.args, property.Map{}).renamed {
			assert.NotRegexp(t, `[A-Z]{2}|^(from|import|global|in|is|with|as|class|lambda)$`, key, "pythonName would disagree with the SDK")
		}
	}
}
