package diff_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These files have the form that SOPS writes, with made-up ciphertexts. The end-to-end tests use the real program.

func ciphertext(data string) string {
	return "ENC[AES256_GCM,data:" + base64.StdEncoding.EncodeToString([]byte(data)) + ",iv:aXY=,tag:dGFn,type:str]"
}

// sopsMetadata differs for each save.
func sopsMetadata(save string) string {
	return "sops:\n  mac: " + ciphertext(save) + "\n  version: 3.11.0\n"
}

func encryptedSecret(password, save string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: db, namespace: flux}\nstringData:\n  pass: " + ciphertext(password) + "\n  user: " + ciphertext("u") + "\n" + sopsMetadata(save)
}

func TestASecretChangesWithItsCiphertext(t *testing.T) {
	before := files{
		"apps/db.yaml": encryptedSecret("one", "first"), "deep/a.yaml": config("dsn: db://${pass}\n  login: ${user}"),
		"apps/child.yaml": kustomization("child", "path: deep, postBuild: {substituteFrom: [{kind: Secret, name: db}]}"),
	}
	assert.Empty(t, everything(plan(t, before, before.with("apps/db.yaml", encryptedSecret("one", "for another key")), decrypting)))
	assert.Equal(t, []string{"~ Secret flux/db", "    data.pass: [secret] -> [unknown]", "~ ConfigMap default/app", "    data.dsn: [secret] -> [unknown]"},
		diffOf(t, plan(t, before, before.with("apps/db.yaml", encryptedSecret("two", "second")), decrypting)))
}

func TestAGeneratedSecretIsRenamedOnlyWithItsCiphertext(t *testing.T) {
	revision := func(password, save string) files {
		return files{
			"apps/kustomization.yaml": "namespace: default\nresources: [pod.yaml]\nsecretGenerator: [{name: db, envs: [db.env], files: [key.yaml]}]\n",
			"apps/pod.yaml":           "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {volumes: [{name: db, secret: {secretName: db}}]}}",
			"apps/db.env":             "PASSWORD=" + ciphertext(password) + "\nsops_mac=" + ciphertext(save) + "\n",
			"apps/key.yaml":           "key: " + ciphertext("k") + "\n" + sopsMetadata(save),
		}
	}
	assert.Empty(t, everything(plan(t, revision("one", "first"), revision("one", "second"), decrypting)))
	assert.Equal(t, []string{
		"~ Pod default/web", `    spec.volumes[db].secret.secretName: "db-[hash]" -> "db-[new hash]"`, "+ Secret default/db-[new hash]", "- Secret default/db-[hash]",
	}, diffOf(t, plan(t, revision("one", "first"), revision("two", "second"), decrypting)))
}

func TestAnEncryptedPatchIsApplied(t *testing.T) {
	revision := func(password string) files {
		return files{
			"apps/kustomization.yaml": "resources: [a.yaml]\npatches: [{path: patch.yaml}]\n",
			"apps/a.yaml":             config("a: b"), "apps/patch.yaml": config("a: "+ciphertext(password)) + sopsMetadata(password),
		}
	}
	assert.Equal(t, []string{"~ ConfigMap default/app", "    data.a: [secret] -> [unknown]"}, diffOf(t, plan(t, revision("one"), revision("two"), decrypting)))
}

func TestWhatWouldBeAppliedEncryptedFails(t *testing.T) {
	generated := func(generator string) files {
		return files{"apps/kustomization.yaml": "namespace: default\n" + generator, "apps/db.env": "A=" + ciphertext("a") + "\nsops_mac=" + ciphertext("m") + "\n"}
	}
	for name, c := range map[string]struct {
		files   files
		options []option
		want    string
	}{
		"a Secret":           {files{"apps/db.yaml": encryptedSecret("one", "first")}, nil, "^apps/db.yaml:7: Secret flux/db would reach the cluster encrypted; turn on SOPS"},
		"a generator's env":  {generated("secretGenerator: [{name: db, envs: [db.env]}]"), nil, "^apps/kustomization.yaml:1: Secret default/db-.* would reach"},
		"a ConfigMap's env":  {generated("configMapGenerator: [{name: db, envs: [db.env]}]"), []option{decrypting}, "decrypts none in a ConfigMap"},
		"a ConfigMap's file": {generated("configMapGenerator: [{name: db, files: [db.env]}]"), []option{decrypting}, "decrypts none in a ConfigMap"},
	} {
		failures := plan(t, nil, c.files, c.options...).Failures
		require.Len(t, failures, 1, name)
		assert.Regexp(t, c.want, failures[0], name)
	}

	intended := strings.Replace(encryptedSecret("one", "first"), "flux}", "flux, annotations: {kustomize.toolkit.fluxcd.io/decrypt: disabled}}", 1)
	assert.Empty(t, plan(t, nil, files{"apps/db.yaml": intended}).Failures)
}
