// Package awsconfig configures the AWS SDK for Go as it would configure itself in a process with more environment
// variables. The SDK itself can read only those of this process. It is apart from package amazon so that the components
// need not compile the SDK.
package awsconfig

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// Options take precedence over the variables.
type Options struct {
	// Region and Profile are optional.
	Region, Profile string
	// Anonymous means that requests are not signed.
	Anonymous bool
}

// Load returns the credentials, the region and the HTTP client that the SDK would choose with the variables in env.
func Load(ctx context.Context, env environ.Vars, given Options) (aws.Config, error) {
	loaded, err := load(ctx, env, given, env.Get("AWS_ENDPOINT_URL"))
	endpoint := env.Get("AWS_ENDPOINT_URL_STS")
	if err != nil || endpoint == "" {
		return loaded, err
	}
	// While it loads, the SDK makes the clients that assume a profile's roles. It can give them only the endpoint of all services.
	forSTS, err := load(ctx, env, given, endpoint)
	if err != nil {
		return aws.Config{}, err
	}
	loaded.Credentials = forSTS.Credentials
	loaded.ServiceOptions = append(loaded.ServiceOptions, func(_ string, options any) {
		if ofSTS, isSTS := options.(*sts.Options); isSTS {
			ofSTS.BaseEndpoint = &endpoint
		}
	})
	return loaded, nil
}

// load uses one endpoint for all services, unless it is empty.
func load(ctx context.Context, env environ.Vars, given Options, endpoint string) (aws.Config, error) {
	options, err := connectionOptions(env, given.Region, endpoint)
	if err != nil {
		return aws.Config{}, err
	}
	// The SDK's order is: a profile that the program names, keys, a web identity, and then the profile of AWS_PROFILE.
	keys := aws.Credentials{
		AccessKeyID: env.Get("AWS_ACCESS_KEY_ID"), SecretAccessKey: env.Get("AWS_SECRET_ACCESS_KEY"), SessionToken: env.Get("AWS_SESSION_TOKEN"),
		Source: config.CredentialsSourceName,
	}
	var webIdentity Role
	switch {
	case given.Anonymous:
		options = append(options, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	case given.Profile != "":
		options = append(options, config.WithSharedConfigProfile(given.Profile))
	case keys.HasKeys():
		options = append(options, config.WithCredentialsProvider(credentials.StaticCredentialsProvider{Value: keys}), config.WithSharedConfigProfile(env.Get("AWS_PROFILE")))
	case env.Get("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		webIdentity = Role{ARN: env.Get("AWS_ROLE_ARN"), SessionName: env.Get("AWS_ROLE_SESSION_NAME"), TokenFile: env.Get("AWS_WEB_IDENTITY_TOKEN_FILE")}
		options = append(options, config.WithCredentialsProvider(aws.AnonymousCredentials{}), config.WithSharedConfigProfile(env.Get("AWS_PROFILE")))
	case cmp.Or(env.Get("AWS_PROFILE"), os.Getenv("AWS_PROFILE"), os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE")) != "":
		// Naming a profile also keeps the SDK from using the process's identity, which env has removed.
		options = append(options, config.WithSharedConfigProfile(cmp.Or(env.Get("AWS_PROFILE"), "default")))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return aws.Config{}, err
	}
	return webIdentity.Assume(loaded), nil
}

// connectionOptions returns the options that do not choose an identity.
func connectionOptions(env environ.Vars, region, endpoint string) ([]func(*config.LoadOptions) error, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(cmp.Or(region, env.Get("AWS_REGION"), env.Get("AWS_DEFAULT_REGION"))),
		config.WithBaseEndpoint(endpoint),
		config.WithSharedConfigFiles([]string{cmp.Or(env.Get("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename())}),
		config.WithSharedCredentialsFiles([]string{cmp.Or(env.Get("AWS_SHARED_CREDENTIALS_FILE"), config.DefaultSharedCredentialsFilename())}),
	}
	if strings.EqualFold(env.Get("AWS_EC2_METADATA_DISABLED"), "true") {
		options = append(options, config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	}
	if path := env.Get("AWS_CA_BUNDLE"); path != "" {
		bundle, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
		}
		options = append(options, config.WithCustomCABundle(bytes.NewReader(bundle)))
	}
	return options, nil
}

// Role is a role to assume. Only ARN is required.
type Role struct {
	ARN, SessionName, ExternalID string
	// TokenFile holds a web identity token, which is then used in place of the caller's credentials.
	TokenFile string
	Duration  time.Duration
}

// Assume returns the caller's configuration with the role's credentials, which it fetches when they are first used. The
// zero Role changes nothing.
func (r Role) Assume(caller aws.Config) aws.Config {
	if r == (Role{}) {
		return caller
	}
	caller.Credentials = aws.NewCredentialsCache(r.provider(sts.NewFromConfig(caller)))
	return caller
}

func (r Role) provider(client *sts.Client) aws.CredentialsProvider {
	if r.TokenFile != "" {
		return stscreds.NewWebIdentityRoleProvider(client, r.ARN, stscreds.IdentityTokenFile(r.TokenFile), func(o *stscreds.WebIdentityRoleOptions) {
			o.RoleSessionName = r.SessionName
			o.Duration = r.Duration
		})
	}
	return stscreds.NewAssumeRoleProvider(client, r.ARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = r.SessionName
		o.Duration = r.Duration
		if r.ExternalID != "" {
			o.ExternalID = &r.ExternalID
		}
	})
}
