package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// s3Opener opens s3:// URLs.
type s3Opener struct{ env environ.Vars }

func (o s3Opener) OpenBucketURL(ctx context.Context, u *url.URL) (*blob.Bucket, error) {
	query := u.Query()
	if err := o.translate(query); err != nil {
		return nil, err
	}
	useIdentity, err := o.takeIdentity(ctx, query)
	if err != nil {
		return nil, err
	}

	// gocloud turns the parameters into a client, which is then made again with the options that it has no way to take.
	opener := new(s3blob.URLOpener)
	shaped, err := opener.OpenBucketURL(ctx, &url.URL{Scheme: u.Scheme, Host: u.Host, RawQuery: query.Encode()})
	if err != nil {
		return nil, err
	}
	defer shaped.Close()
	var client *s3.Client
	if !shaped.As(&client) {
		return nil, errors.New("the bucket has no S3 client")
	}
	client = s3.New(client.Options(), useIdentity, func(options *s3.Options) {
		options.Logger = logging.Nop{} // it would print a line for each object that has no checksum
	})
	return s3blob.OpenBucket(ctx, client, u.Host, &opener.Options)
}

// takeIdentity returns the option that makes a client sign in with the variables of env, and removes the parameters
// that it has used. If those are the process's own, it leaves all that to gocloud.
func (o s3Opener) takeIdentity(ctx context.Context, query url.Values) (func(*s3.Options), error) {
	if !overrides(o.env, "AWS_") {
		return func(*s3.Options) {}, nil
	}
	config, err := awsConfig(ctx, o.env, query)
	if err != nil {
		return nil, err
	}
	for _, parameter := range awsIdentityParameters {
		query.Del(parameter)
	}
	return func(options *s3.Options) {
		options.Credentials = config.Credentials
		options.Region = config.Region
		options.HTTPClient = config.HTTPClient
		options.BaseEndpoint = s3.NewFromConfig(config).Options().BaseEndpoint
		if endpoint := cmp.Or(o.env.Get("AWS_ENDPOINT_URL_S3"), o.env.Get("AWS_ENDPOINT_URL")); endpoint != "" {
			options.BaseEndpoint = &endpoint
		}
		if aws.IsCredentialsProvider(config.Credentials, aws.AnonymousCredentials{}) {
			options.Credentials = nil
		}
	}, nil
}

// translate rewrites a URL's parameters as Pulumi does, in pkg/backend/diy, before gocloud sees them. That keeps URLs
// working that were written for version 1 of the AWS SDK, and for stores other than AWS's own.
func (o s3Opener) translate(query url.Values) error {
	endpoint := query.Get("endpoint")
	hasScheme := strings.Contains(endpoint, "://")
	scheme := "https://"
	if values := query["disableSSL"]; len(values) > 0 {
		isPlain, err := strconv.ParseBool(values[len(values)-1])
		if err != nil {
			return fmt.Errorf("disableSSL is %q; use true or false", values[len(values)-1])
		}
		query.Del("disableSSL")
		if !hasScheme { // an endpoint's own scheme takes precedence
			query.Set("disable_https", strconv.FormatBool(isPlain))
		}
		if isPlain {
			scheme = "http://"
		}
	}
	if endpoint != "" && !hasScheme {
		query.Set("endpoint", scheme+endpoint)
	}

	for _, parameter := range []string{"request_checksum_calculation", "response_checksum_validation"} {
		if value := cmp.Or(query.Get(parameter), o.env.Get("AWS_"+strings.ToUpper(parameter))); value != "" {
			query.Set(parameter, value)
		}
	}
	if endpoint != "" && !query.Has("request_checksum_calculation") { // other stores may reject the SDK's checksums
		query.Set("request_checksum_calculation", "when_required")
	}
	return nil
}

// isS3Conflict reports whether a conditional write met another write of the same key. That does not say which of the
// two won, if either did, so it must be repeated. The SDK does not do that.
func isS3Conflict(err error) bool {
	failure, isFromS3 := errors.AsType[smithy.APIError](err)
	return isFromS3 && failure.ErrorCode() == "ConditionalRequestConflict"
}
