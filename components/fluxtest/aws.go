package fluxtest

import (
	"cmp"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

// awsOutputs returns the outputs that AWS adds to a resource, or the result of a lookup. Every cluster has an IAM
// OIDC provider, and every role is in the account 012345678901.
func awsOutputs(token string, inputs resource.PropertyMap) map[string]any {
	type object = map[string]any
	switch token {
	case "aws:eks/getCluster:getCluster":
		return object{
			"endpoint": "https://eks.example.com", "vpcConfig": object{"vpcId": "vpc-example"},
			"certificateAuthorities": []any{object{"data": ""}},
			"identities":             []any{object{"oidcs": []any{object{"issuer": "https://oidc.example.com/id/1"}}}},
		}
	case "aws:iam/getOpenIdConnectProvider:getOpenIdConnectProvider":
		return object{}
	case "aws:iam/role:Role":
		return object{"arn": fmt.Sprint("arn:aws:iam::012345678901:role", cmp.Or(plain(inputs["path"]), any("/")), plain(inputs["name"]))}
	default:
		return nil
	}
}
