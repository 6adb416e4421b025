package awsconfig

import (
	"path/filepath"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

func TestTheEndpointOfSTSIsUsedForNoOtherService(t *testing.T) {
	for _, general := range []string{"", "http://127.0.0.1:1"} {
		missing := filepath.Join(t.TempDir(), "missing")
		env := environ.Vars{
			"AWS_ENDPOINT_URL": general, "AWS_ENDPOINT_URL_STS": "http://127.0.0.1:2",
			"AWS_CONFIG_FILE": missing, "AWS_SHARED_CREDENTIALS_FILE": missing,
		}
		loaded, err := Load(t.Context(), env, Options{Anonymous: true})
		require.NoError(t, err)
		assert.Equal(t, "http://127.0.0.1:2", aws.ToString(sts.NewFromConfig(loaded).Options().BaseEndpoint))
		assert.Equal(t, general, aws.ToString(s3.NewFromConfig(loaded).Options().BaseEndpoint))
	}
}
