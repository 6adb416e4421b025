package store

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/fluxfleet/fluxfleet/internal/amazon/awsconfig"
	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// awsIdentityParameters are the parameters of an s3:// URL that awsConfig applies, and that gocloud must then not see.
var awsIdentityParameters = []string{"profile", "role", "role_session_name", "role_external_id", "role_duration", "web_identity_token_file"}

// awsConfig returns the configuration for a URL's parameters, in a process that had the variables of env.
func awsConfig(ctx context.Context, env environ.Vars, query url.Values) (aws.Config, error) {
	isAnonymous, _ := strconv.ParseBool(query.Get("anonymous")) // gocloud reports an invalid value
	caller, err := awsconfig.Load(ctx, env, awsconfig.Options{Region: query.Get("region"), Profile: query.Get("profile"), Anonymous: isAnonymous})
	if err != nil {
		return aws.Config{}, err
	}
	duration, err := time.ParseDuration(cmp.Or(query.Get("role_duration"), "0"))
	if err != nil {
		return aws.Config{}, fmt.Errorf("role_duration: %w", err)
	}
	role := awsconfig.Role{
		ARN: query.Get("role"), SessionName: query.Get("role_session_name"), ExternalID: query.Get("role_external_id"),
		TokenFile: query.Get("web_identity_token_file"), Duration: duration,
	}
	return role.Assume(caller), nil
}
