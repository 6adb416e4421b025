package substitute

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATemplateThatMayReadAValueOfTheClusterHasNoKey(t *testing.T) {
	values := &Values{MayGrow: true}
	values.set("gr", variable{text: "set"})
	for expression, want := range map[string]bool{"${gr}": true, "${#gr}": true, "${gr:-${other}}": false, "${größe}": false} {
		_, exists := values.Key(Parse("{apiVersion: v1, kind: ConfigMap, data: {a: '" + expression + "'}}"))
		assert.Equal(t, want, exists, expression)
	}
}
