package amazon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// commandTimeout limits one aws command. Each starts Python, and a plan may run many at once.
const commandTimeout = time.Minute

// session runs the AWS CLI in one region, as one identity. Authenticating to EKS requires the CLI anyway, and it
// supports every source of credentials that the caller may use.
type session struct {
	env             environ.Vars
	region, profile string
	// expires is when an assumed role's credentials expire.
	expires time.Time
	// onFailure, if set, is called when AWS refuses a command.
	onFailure func()
}

// signIn returns a session for a few calls. It reuses an assumed role's credentials.
func (a Access) signIn(ctx context.Context, env environ.Vars, region string) (session, error) {
	if a.RoleARN == "" {
		return a.signInAnew(ctx, env, region)
	}
	return sharedRoleFor(a, env, region).get(ctx, func() (session, error) { return a.signInAnew(ctx, env, region) })
}

// signInAnew assumes the role, if there is one.
func (a Access) signInAnew(ctx context.Context, env environ.Vars, region string) (session, error) {
	caller := session{env: env, region: region, profile: a.Profile}
	if a.RoleARN == "" {
		return caller, nil
	}
	args := []string{"sts", "assume-role", "--role-arn=" + a.RoleARN, "--role-session-name=" + a.Session(), "--output=json"}
	switch {
	case a.ExternalID == "":
	case runtime.GOOS == "windows": // it has no /dev/stdin
		args = append(args, "--external-id="+a.ExternalID)
	default:
		args = append(args, "--external-id=file:///dev/stdin")
	}
	output, err := caller.run(ctx, a.ExternalID, args...)
	if err != nil {
		return session{}, err
	}
	var response struct {
		Credentials struct{ AccessKeyID, SecretAccessKey, SessionToken, Expiration string }
	}
	if json.Unmarshal([]byte(output), &response) != nil || response.Credentials.AccessKeyID == "" {
		return session{}, errors.New("aws sts assume-role printed no credentials; check that aws is the AWS CLI")
	}

	assumed := env.Clone()
	assumed["AWS_ACCESS_KEY_ID"] = response.Credentials.AccessKeyID
	assumed["AWS_SECRET_ACCESS_KEY"] = response.Credentials.SecretAccessKey
	assumed["AWS_SESSION_TOKEN"] = response.Credentials.SessionToken
	// These would be those of the caller's own keys, and the first takes precedence over AWS_SESSION_TOKEN.
	assumed["AWS_SECURITY_TOKEN"] = ""
	assumed["AWS_CREDENTIAL_EXPIRATION"] = ""
	if a.Profile != "" {
		// Unlike --profile, this leaves the keys in force. The profile's other settings, such as ca_bundle, still apply.
		assumed["AWS_PROFILE"] = a.Profile
	}
	expires, _ := time.Parse(time.RFC3339, response.Credentials.Expiration) // in any other format, the credentials are not reused
	return session{env: assumed, region: region, expires: expires}, nil
}

// query runs a command, and decodes its response.
func (s session) query(ctx context.Context, response any, args ...string) error {
	output, err := s.run(ctx, "", append(args, "--output=json")...)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(output), response); err != nil {
		return fmt.Errorf("aws %s %s printed no JSON: %w", args[0], args[1], err)
	}
	return nil
}

func (s session) run(ctx context.Context, stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "aws", append(args, flags(s.region, s.profile)...)...)
	cmd.Env = s.env.List()
	cmd.Stdin = strings.NewReader(stdin)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil && ctx.Err() != nil {
		return "", fmt.Errorf("aws %s %s: %w", args[0], args[1], ctx.Err())
	}
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		if s.onFailure != nil {
			s.onFailure()
		}
		message := strings.Join(strings.Fields(string(exit.Stderr)), " ")
		if remedy := Remedy(message); remedy != "" {
			message += "; " + remedy
		}
		return "", fmt.Errorf("aws %s %s: %w: %s", args[0], args[1], exit, message)
	}
	if err != nil {
		return "", fmt.Errorf("%w; install the AWS CLI", err)
	}
	return strings.TrimSpace(string(output)), nil
}

func flags(region, profile string) []string {
	if profile == "" {
		return []string{"--region=" + region}
	}
	return []string{"--region=" + region, "--profile=" + profile}
}
