// Command pulumi-resource-aws is a stand-in for that provider, for the resources that fluxfleet uses.
// It keeps each as a file in the lab's folder, and refuses what IAM is documented to refuse.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/fluxfleet/fluxfleet/tests/lab/aws"
	"github.com/fluxfleet/fluxfleet/tests/lab/internal/provider"
)

type properties = provider.Properties

// keys are the inputs that make up each type's identity.
var keys = map[string][]string{
	"Role": {"name"}, "RolePolicy": {"role", "name"}, "RolePolicyAttachment": {"role", "policyArn"},
	"OpenIdConnectProvider": {"url"}, "PodIdentityAssociation": {"clusterName", "namespace", "serviceAccount"},
}

var roleName = regexp.MustCompile(`^[\w+=,.@-]{1,64}$`)

type cloud struct{ account string }

func main() { provider.Serve("6.83.4", new(cloud)) }

func kindOf(token string) string { return token[strings.LastIndex(token, ":")+1:] }

func file(id string) string { return filepath.Join(os.Getenv(aws.DirVariable), url.PathEscape(id)) }

func exists(id string) bool {
	_, err := os.Stat(file(id))
	return err == nil
}

func (c *cloud) Configure(settings properties) {
	c.account = regexp.MustCompile(`\d{12}`).FindString(fmt.Sprint(settings["allowedAccountIds"]))
}

func (*cloud) Replaces(token string) []string { return append(keys[kindOf(token)], "path") }

func (c *cloud) Write(_ context.Context, token, oldID string, inputs properties) (string, properties, error) {
	id := kindOf(token)
	for _, key := range keys[id] {
		id += "," + inputs.Text(key)
	}
	switch kind := kindOf(token); {
	case oldID == "" && exists(id):
		return "", nil, errors.New("EntityAlreadyExists: " + id)
	case kind == "Role" && (!roleName.MatchString(inputs.Text("name")) || len(inputs.Text("assumeRolePolicy")) > 2048):
		return "", nil, errors.New("ValidationError: the role's name or trust policy is not valid")
	case kind == "RolePolicy" && (!json.Valid([]byte(inputs.Text("policy"))) || len(inputs.Text("policy")) > 10240):
		return "", nil, errors.New("MalformedPolicyDocument")
	case inputs["role"] != nil && !exists("Role,"+inputs.Text("role")):
		return "", nil, errors.New("NoSuchEntity: " + inputs.Text("role"))
	case kind == "Role":
		inputs["arn"] = "arn:aws:iam::" + c.account + ":role" + inputs.Text("path") + inputs.Text("name")
	}
	data, err := json.Marshal(inputs)
	if err != nil {
		return "", nil, err
	}
	return id, inputs, os.WriteFile(file(id), data, 0o600)
}

func (*cloud) Read(_ context.Context, _, id string, old properties) (inputs, outputs properties, err error) {
	if data, missing := os.ReadFile(file(id)); missing == nil {
		err = json.Unmarshal(data, &outputs)
	}
	return old, outputs, err
}

func (*cloud) Delete(_ context.Context, _, id string) error {
	if role, isRole := strings.CutPrefix(id, "Role,"); isRole && exists("RolePolicy,"+role+",flux") {
		return errors.New("DeleteConflict: the role still has a policy")
	}
	return os.Remove(file(id))
}

func (*cloud) Invoke(_ context.Context, token string, args properties) (properties, error) {
	if kindOf(token) == "getOpenIdConnectProvider" {
		if !exists("OpenIdConnectProvider," + args.Text("url")) {
			return nil, errors.New("no matching IAM OIDC Provider found")
		}
		return args, nil
	}
	type object = map[string]any
	cluster, err := aws.Load(args.Text("name"))
	return properties{
		"arn": cluster.ARN, "endpoint": cluster.Endpoint, "vpcConfig": object{"vpcId": "vpc-lab"},
		"certificateAuthorities": []any{object{"data": cluster.Authority}}, "identities": []any{object{"oidcs": []any{object{"issuer": cluster.Issuer}}}},
	}, err
}
