package amazon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// The functions in this file run the AWS CLI. Authenticating to EKS requires it anyway, and it supports every
// source of credentials that the caller may use.

// Connect looks a cluster up, and returns its Kubeconfig.
func Connect(ctx context.Context, env environ.Vars, cluster ARN, profile string) (string, error) {
	output, err := run(ctx, env, "", append([]string{"eks", "describe-cluster", "--name=" + cluster.Name(), "--output=json"}, flags(cluster.Region, profile)...)...)
	if err != nil {
		return "", err
	}
	var response struct {
		Cluster struct {
			ARN, Endpoint        string
			CertificateAuthority struct{ Data string }
		}
	}
	if err := json.Unmarshal([]byte(output), &response); err != nil {
		return "", err
	}
	if found := response.Cluster; found.ARN != cluster.String() {
		return "", fmt.Errorf("with your AWS credentials, this cluster name resolves to %s; set profile to one for the account %s", found.ARN, cluster.Account)
	}
	return Kubeconfig(cluster, response.Cluster.Endpoint, response.Cluster.CertificateAuthority.Data, profile), nil
}

// RegistryLogin returns the caller's login to ECR in a region.
func RegistryLogin(ctx context.Context, env environ.Vars, region string) (username, password string, err error) {
	password, err = run(ctx, env, "", "ecr", "get-login-password", "--region="+region)
	return "AWS", password, err
}

// CodeCommitLogin returns the caller's login to the repository at a URL.
func CodeCommitLogin(ctx context.Context, env environ.Vars, url string) (username, password string, err error) {
	host, path, _ := strings.Cut(strings.TrimPrefix(url, "https://"), "/")
	output, err := run(ctx, env, "protocol=https\nhost="+host+"\npath="+path+"\n", "codecommit", "credential-helper", "get")
	response := map[string]string{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		response[key] = value
	}
	return response["username"], response["password"], err
}

func run(ctx context.Context, env environ.Vars, stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 12*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "aws", args...)
	cmd.Env = env.List()
	cmd.Stdin = strings.NewReader(stdin)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		return "", fmt.Errorf("aws %s %s: %w: %s", args[0], args[1], exit, strings.Join(strings.Fields(string(exit.Stderr)), " "))
	}
	if err != nil {
		return "", fmt.Errorf("%w; install the AWS CLI", err)
	}
	return strings.TrimSpace(string(output)), nil
}
