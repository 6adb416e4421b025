package eks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/logincreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
	"github.com/fluxfleet/fluxfleet/internal/amazon/awsconfig"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// signInTimeout limits the look-up of the provider's identity.
const signInTimeout = time.Minute

// signInLifetime is the longest that a result is reused, so that a long-running process sees a new sign-in.
const signInLifetime = time.Minute

// SignIns implements cluster.Kind. fluxfleet signs in with the aws command, and the provider with the AWS SDK for Go.
// The two do not choose between sources of credentials in quite the same order, so each is asked.
func (k Kind) SignIns(ctx context.Context, r *stacks.Resolved) []cluster.SignIn {
	arn, err := amazon.Cluster.Parse(r.CloudID())
	if err != nil {
		return nil // Resolve reports that
	}
	access := r.AWSAccess()
	key := fmt.Sprint(arn.Partition, arn.Account, access.Key(), time.Now().Truncate(signInLifetime))
	signIns, _ := k.signIns.Get(key, func() ([]cluster.SignIn, error) { return askBothSides(ctx, k.Env, access, arn), nil })
	return signIns
}

func askBothSides(ctx context.Context, env environ.Vars, access amazon.Access, target amazon.ARN) []cluster.SignIn {
	own := cluster.SignIn{Subject: "AWS sign-in of fluxfleet"}
	ownARN, err := access.Caller(ctx, env, target.Region)
	own.Identity = ownARN + ", through the aws command"
	if err == nil {
		err = checkAccount(ownARN, target)
	}
	own.Err = err

	provider := cluster.SignIn{Subject: "AWS sign-in of Pulumi's aws provider"}
	providerARN, source, err := providerIdentity(ctx, env, access, target.Region)
	provider.Identity = providerARN + ", from " + source
	if err == nil {
		err = checkAccount(providerARN, target)
	}
	provider.Err = err
	if own.Err == nil && provider.Err == nil && withoutSession(ownARN) != withoutSession(providerARN) {
		provider.Err = fmt.Errorf("it is %s, but fluxfleet is %s; leave one source of credentials in the environment, or set eks.profile", provider.Identity, ownARN)
	}
	return []cluster.SignIn{own, provider}
}

func checkAccount(caller string, target amazon.ARN) error {
	if strings.HasPrefix(caller, "arn:"+target.Partition+":") && strings.Contains(caller, "::"+target.Account+":") {
		return nil
	}
	return fmt.Errorf("%s is not in the account %s; set eks.assumeRole or eks.profile for the clusters there", caller, target.Account)
}

// withoutSession removes the session's name from the ARN of an assumed role.
func withoutSession(caller string) string {
	if strings.Contains(caller, ":assumed-role/") {
		return caller[:strings.LastIndex(caller, "/")]
	}
	return caller
}

// providerIdentity signs in as Pulumi's provider does: with the SDK's default chain, and then the role.
func providerIdentity(ctx context.Context, env environ.Vars, access amazon.Access, region string) (arn, source string, err error) {
	ctx, cancel := context.WithTimeout(ctx, signInTimeout)
	defer cancel()
	settings, err := awsconfig.Load(ctx, env, awsconfig.Options{Region: region, Profile: access.Profile})
	if err != nil {
		return "", "", err
	}
	keys, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return "", "", fmt.Errorf("%w; sign in, as with `aws sso login`", err)
	}
	if keys.Source == logincreds.ProviderName {
		return "", "", errors.New("this version of the provider cannot use a session from `aws login`; " +
			"name a profile with `credential_process = aws configure export-credentials --profile NAME --format process`")
	}
	if access.RoleARN != "" {
		settings = awsconfig.Role{ARN: access.RoleARN, SessionName: access.Session(), ExternalID: access.ExternalID}.Assume(settings)
	}
	caller, err := sts.NewFromConfig(settings).GetCallerIdentity(ctx, nil)
	if err != nil {
		return "", "", err
	}
	return aws.ToString(caller.Arn), describeSource(keys), nil
}

// describeSource says where credentials come from, and whether they will expire in the middle of a long rollout.
func describeSource(keys aws.Credentials) string {
	name, _, _ := strings.Cut(keys.Source, ":")
	source := cmp.Or(map[string]string{
		config.CredentialsSourceName:     "keys in the environment",
		"SharedConfigCredentials":        "a profile's keys",
		"SSOProvider":                    "IAM Identity Center",
		"ProcessProvider":                "a profile's credential_process",
		stscreds.ProviderName:            "a profile's role",
		stscreds.WebIdentityProviderName: "a web identity token",
		"CredentialsEndpointProvider":    "the container's role",
		"EC2RoleProvider":                "the instance's role",
	}[name], name)
	if keys.SessionToken != "" && !keys.CanExpire {
		source += ", which are temporary and are not renewed, so they must outlast the rollout"
	}
	return source
}

// newSignInCache returns a cache that stays small in a long-running process.
func newSignInCache() *memo.Cache[[]cluster.SignIn] {
	return &memo.Cache[[]cluster.SignIn]{SizeOf: func([]cluster.SignIn) int { return 1 }, MaxSize: 1000}
}
