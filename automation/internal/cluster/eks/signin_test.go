package eks

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/tests/lab"
	"github.com/fluxfleet/fluxfleet/tests/lab/aws"
)

func TestSigningIn(t *testing.T) {
	if testing.Short() {
		t.Skip("starts moto")
	}
	const account = "111111111111"
	cloud, err := lab.StartAWS(t.Context(), t.TempDir())
	require.NoError(t, err)
	defer cloud.Stop()
	for name, value := range aws.Env(cloud.URL, t.TempDir()) { // the process itself has no credentials
		t.Setenv(name, value)
	}
	t.Setenv("NO_PROXY", "127.0.0.1")
	t.Setenv("PATH", cloud.Bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	target := amazon.ARN{Partition: "aws", Region: aws.Region, Account: account}
	write := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}

	t.Run("the stored kubeconfig gives a token of the role, for one cluster", func(t *testing.T) { checkTheStoredKubeconfig(t, cloud) })

	t.Run("another account is refused", func(t *testing.T) {
		for _, signIn := range askBothSides(t.Context(), cloud.Developer.Env(), amazon.Access{}, target) {
			assert.ErrorContains(t, signIn.Err, cloud.Developer.ARN+" is not in the account "+account+"; set eks.assumeRole")
		}
	})

	t.Run("a role in another partition is assumed with a profile, and with its external ID only", func(t *testing.T) {
		china := cloud.Admin(account)
		china.Region = "cn-north-1"
		trust := aws.Trust{Principal: cloud.Developer.ARN, ExternalID: "a:b/c"}
		require.NoError(t, china.IAM(t.Context(), "CreateRole", aws.Params{"RoleName": "deployer", "AssumeRolePolicyDocument": trust.Policy()}, nil))
		keys := cloud.Developer.Keys
		env := environ.Vars(cloud.AddUser(account, "ambient").Env())
		env["AWS_SHARED_CREDENTIALS_FILE"] = write(fmt.Sprintf("[me]\naws_access_key_id = %s\naws_secret_access_key = %s\n", keys.AccessKeyID, keys.SecretAccessKey))
		access := amazon.Access{Profile: "me", RoleARN: "arn:aws-cn:iam::" + account + ":role/deployer", ExternalID: trust.ExternalID}
		inChina := amazon.ARN{Partition: "aws-cn", Region: china.Region, Account: account}
		for _, signIn := range askBothSides(t.Context(), env, access, inChina) {
			require.NoError(t, signIn.Err)
			assert.Contains(t, signIn.Identity, "arn:aws-cn:sts::"+account+":assumed-role/deployer/fluxfleet")
		}
		access.ExternalID = "another"
		signIns := askBothSides(t.Context(), env, access, inChina)
		assert.ErrorContains(t, signIns[0].Err, "externalId and sessionName are what it requires")
		assert.ErrorContains(t, signIns[1].Err, "AccessDenied")
	})

	// The aws command prefers the default profile's role to a web identity, and the SDK for Go does not.
	t.Run("two identities are refused", func(t *testing.T) {
		pod, err := cloud.AddRole(t.Context(), account, "pod", aws.Trust{Principal: aws.WebIdentity})
		require.NoError(t, err)
		other, err := cloud.AddRole(t.Context(), account, "other", aws.Trust{Principal: cloud.Developer.ARN})
		require.NoError(t, err)
		webIdentity := environ.Vars{"AWS_ROLE_ARN": pod, "AWS_ROLE_SESSION_NAME": "job", "AWS_WEB_IDENTITY_TOKEN_FILE": write(cloud.IssueWebToken())}
		signIns := askBothSides(t.Context(), webIdentity, amazon.Access{}, target)
		require.NoError(t, signIns[1].Err)
		assert.Regexp(t, "assumed-role/pod/job, from a web identity token", signIns[1].Identity)

		both := maps.Clone(webIdentity)
		both["AWS_CONFIG_FILE"] = write(fmt.Sprintf("[default]\nrole_arn = %s\nsource_profile = me\n[profile me]\naws_access_key_id = %s\naws_secret_access_key = %s\n",
			other, cloud.Developer.Keys.AccessKeyID, cloud.Developer.Keys.SecretAccessKey))
		signIns = askBothSides(t.Context(), both, amazon.Access{}, target)
		require.Error(t, signIns[1].Err)
		assert.Regexp(t, "it is .*assumed-role/pod/.*, but fluxfleet is .*assumed-role/other/", signIns[1].Err.Error())
	})
}
