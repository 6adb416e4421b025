package amazon

import (
	"context"
	"fmt"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/environ"
)

// The functions in this file run the AWS CLI, with the variables in env in addition to those of the process.

// Connect looks a cluster up, and returns its Kubeconfig.
func (a Access) Connect(ctx context.Context, env environ.Vars, cluster ARN) (string, error) {
	s, err := a.signIn(ctx, env, cluster.Region)
	if err != nil {
		return "", err
	}
	var response struct {
		Cluster struct {
			ARN, Endpoint        string
			CertificateAuthority struct{ Data string }
		}
	}
	err = s.query(ctx, &response, "eks", "describe-cluster", "--name="+cluster.Name())
	if err != nil && strings.Contains(err.Error(), "ResourceNotFoundException") {
		return "", fmt.Errorf("%w; if the cluster exists, the credentials are for another account than %s, so set eks.assumeRole or eks.profile", err, cluster.Account)
	}
	if err != nil {
		return "", err
	}
	if found := response.Cluster; found.ARN != cluster.String() {
		return "", fmt.Errorf("with your AWS credentials, this cluster name resolves to %s; set eks.assumeRole or eks.profile for the account %s", found.ARN, cluster.Account)
	}
	return a.Kubeconfig(cluster, response.Cluster.Endpoint, response.Cluster.CertificateAuthority.Data), nil
}

// Query runs the AWS CLI in a region, and decodes its JSON output.
func (a Access) Query(ctx context.Context, env environ.Vars, region string, response any, args ...string) error {
	s, err := a.signIn(ctx, env, region)
	if err != nil {
		return err
	}
	return s.query(ctx, response, args...)
}

// Caller returns the ARN of the identity that the AWS CLI signs in as. It assumes the role again, to show that this still works.
func (a Access) Caller(ctx context.Context, env environ.Vars, region string) (string, error) {
	s, err := a.signInAnew(ctx, env, region)
	if err != nil {
		return "", err
	}
	var response struct{ ARN string }
	err = s.query(ctx, &response, "sts", "get-caller-identity")
	return response.ARN, err
}

// RegistryLogin returns the caller's login to ECR in a region. If the access may be remote and does not work here, the
// ambient credentials are used.
func (a Access) RegistryLogin(ctx context.Context, env environ.Vars, region string) (username, password string, err error) {
	s, err := a.signIn(ctx, env, region)
	if err == nil {
		password, err = s.run(ctx, "", "ecr", "get-login-password")
	}
	if err != nil && a.MayBeRemote {
		return Access{}.RegistryLogin(ctx, env, region)
	}
	return "AWS", password, err
}

// CodeCommitLogin returns the caller's login to the repository at a normalised URL. It never falls back on the ambient
// credentials, with which the URL may name another account's repository.
func (a Access) CodeCommitLogin(ctx context.Context, env environ.Vars, url string) (username, password string, err error) {
	repository, _ := CodeCommitAt(url, "")
	s, err := a.signIn(ctx, env, repository.Region)
	if err != nil {
		return "", "", err
	}
	host, path, _ := strings.Cut(strings.TrimPrefix(url, "https://"), "/")
	output, err := s.run(ctx, "protocol=https\nhost="+host+"\npath="+path+"\n", "codecommit", "credential-helper", "get")
	response := map[string]string{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		response[key] = value
	}
	return response["username"], response["password"], err
}

// Association is an EKS Pod Identity association.
type Association struct {
	AssociationID, AssociationARN, RoleARN string
	Tags                                   map[string]string
}

// FindAssociation returns the Pod Identity association of a service account, or nil if it has none. Pulumi's provider
// has no look-up for that.
func (a Access) FindAssociation(ctx context.Context, env environ.Vars, cluster ARN, namespace, serviceAccount string) (*Association, error) {
	s, err := a.signIn(ctx, env, cluster.Region)
	if err != nil {
		return nil, err
	}
	var list struct{ Associations []Association }
	err = s.query(ctx, &list, "eks", "list-pod-identity-associations", "--cluster-name="+cluster.Name(), "--namespace="+namespace, "--service-account="+serviceAccount)
	if err != nil || len(list.Associations) == 0 {
		return nil, err
	}
	found := list.Associations[0] // a service account has at most one
	if !strings.Contains(found.AssociationARN, ":"+cluster.Account+":") {
		return nil, fmt.Errorf("the aws command's credentials are not for the account %s", cluster.Account)
	}
	var described struct{ Association Association }
	err = s.query(ctx, &described, "eks", "describe-pod-identity-association", "--cluster-name="+cluster.Name(), "--association-id="+found.AssociationID)
	if err != nil {
		return nil, err
	}
	return &described.Association, nil
}
