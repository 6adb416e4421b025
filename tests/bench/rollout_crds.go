package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

// addCRDs gives a cluster CRDs in groups of ten, each with 60 described fields. It returns once the API server has
// built the OpenAPI document with them, so that no side pays for that.
func addCRDs(ctx context.Context, c *lab.Cluster, count int) error {
	if count == 0 {
		return nil
	}
	var fields, manifests strings.Builder
	for n := range 60 {
		fmt.Fprintf(&fields, "field%d: {type: string, description: %q}, ", n, strings.Repeat("What this field means. ", 8))
	}
	for n := range count {
		fmt.Fprintf(&manifests, `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widget%[1]ds.operator%[2]d.example.com}
spec:
  group: operator%[2]d.example.com
  scope: Namespaced
  names: {kind: Widget%[1]d, plural: widget%[1]ds}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%[3]s}}}}}}
`, n, n/10, fields.String())
	}
	kubectl := func(args ...string) *exec.Cmd {
		return exec.CommandContext(ctx, "kubectl", append([]string{"--kubeconfig", c.Kubeconfig}, args...)...)
	}
	create := kubectl("create", "--validate=false", "-f", "-")
	create.Stdin = strings.NewReader(manifests.String())
	if _, err := runUnmeasured(create); err != nil {
		return err
	}
	for range 60 {
		document, err := runUnmeasured(kubectl("get", "--raw", "/openapi/v2"))
		if err != nil || strings.Contains(document, fmt.Sprintf(`"Widget%d"`, count-1)) {
			return err
		}
		time.Sleep(time.Second)
	}
	return fmt.Errorf("the OpenAPI document of %s lacks the new CRDs", c.Name)
}
