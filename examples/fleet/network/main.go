// This program is a stand-in for the stack that creates your real network. It only exports outputs.
package main

import (
	"crypto/rand"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		ctx.Export("accountId", pulumi.String("012345678901"))
		ctx.Export("vpcId", pulumi.String("vpc-of-"+ctx.Stack()))
		ctx.Export("dbPassword", pulumi.ToSecret(rand.Text()))
		return nil
	})
}
