package redact

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMaskFindsASecretInEachForm(t *testing.T) {
	secrets := []string{"hunter2", "hunter2-and-more", `say "when"`, "first line of a key\nsecond line of a key\n", "42", ""}
	for text, want := range map[string]string{
		"a hunter2-and-more b":         "a [secret] b",
		"data: aHVudGVyMg==":           "data: [secret]",
		`got "say \"when\""`:           `got "[secret]"`,
		"near:second line of a key!":   "near:[secret]!",
		"first line of a keysecond li": "[secret]",
		"cut at hunter2-and":           "cut at [secret]",
		"cfg-42: 42 42 is not 1420":    "cfg-[secret]: [secret] [secret] is not 1420",
		"data: NDI=":                   "data: [secret]",
	} {
		assert.Equal(t, want, Mask(text, secrets))
	}
}

func TestValuesMasksWhatAnErrorQuotes(t *testing.T) {
	assert.Equal(t, `metadata.labels: Invalid value: [secret]: must be "short"`, Values(`metadata.labels: Invalid value: "old \"one\"": must be "short"`))
}

func TestAnObjectNameIsMaskedWithoutKnowingTheSecret(t *testing.T) {
	uses := Uses{Names: []string{"Deployment default/web-[secret]", "Namespace [secret]", "Service [secret]/api"}}
	for text, want := range map[string]string{
		"Deployment default/web-old, in Kustomization a/b": "Deployment default/web-[secret], in Kustomization a/b",
		"pod web-old-5d9-x7k is stuck.":                    "pod web-[secret] is stuck.",
		"Namespace/old dry-run failed":                     "Namespace/[secret] dry-run failed",
		"[Service/old/api status: 'Failed']":               "[Service/[secret]/api status: 'Failed']",
		"Service default/api-two and my-web-site":          "Service default/api-two and my-web-site",
	} {
		assert.Equal(t, want, uses.MaskNames(text))
	}
}
