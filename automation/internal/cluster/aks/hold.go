package aks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Suspend stops or restarts our configurations. What is nested in Git runs on.
func (c *Cluster) Suspend(ctx context.Context, want health.Want, on bool) error {
	var errs []error
	for _, sync := range want.Syncs {
		errs = append(errs, c.patch(ctx, sync.ObjectName, map[string]any{"suspend": on || sync.Suspend}))
	}
	return errors.Join(errs...)
}

// Hold does nothing. ARM takes a configuration's revision, settings and values in one write, and shows no
// reconcile in flight. prepareSyncs sends the settings that could destroy something ahead.
func (c *Cluster) Hold(context.Context, time.Duration, ...gitops.Syncs) error { return nil }

// LiftHold does nothing, since nothing is held.
func (c *Cluster) LiftHold(context.Context, health.Want) ([]string, error) { return nil, nil }

// Stamp only reads: here the mark is a built-in value, which the sync stack writes.
func (c *Cluster) Stamp(ctx context.Context, id string, takeOver bool) error {
	all, err := c.client.Configurations(ctx, c.id)
	for _, found := range all {
		for _, k := range found.Properties.Kustomizations {
			if other := k.PostBuild.Substitute[fluxapi.StampVariable]; other != "" && id != "" && other != id && !takeOver {
				return cluster.ErrOtherState
			}
		}
	}
	return err
}

// ConfigurationDrift returns a line for each configuration that ARM does not have as it was written.
func (c *Cluster) ConfigurationDrift(ctx context.Context) (lines []string, err error) {
	all, err := c.client.Configurations(ctx, c.id)
	for _, name := range slices.Sorted(maps.Keys(c.wanted)) {
		if found, exists := all[name]; !exists {
			lines = append(lines, "+ configuration "+name)
		} else if fields := differences(reflect.ValueOf(c.wanted[name].Spec), reflect.ValueOf(found.Properties.Spec), ""); len(fields) > 0 {
			lines = append(append(lines, "~ configuration "+name), fields...)
		}
	}
	return lines, err
}

// differences leaves out what we did not write, where ARM fills in its own, and placeholders.
func differences(wanted, found reflect.Value, path string) (lines []string) {
	switch wanted = reflect.Indirect(wanted); {
	case !wanted.IsValid() || wanted.Kind() != reflect.Bool && wanted.IsZero() && wanted.Kind() != reflect.Struct:
	case !reflect.Indirect(found).IsValid():
		lines = append(lines, "    "+path[1:]+" is missing")
	case wanted.Kind() == reflect.Struct:
		for i := range wanted.NumField() {
			lines = append(lines, differences(wanted.Field(i), reflect.Indirect(found).Field(i), path+"."+wanted.Type().Field(i).Name)...)
		}
	case wanted.Kind() == reflect.Map:
		for key, value := range wanted.Seq2() {
			lines = append(lines, differences(value, found.MapIndex(key), path+"."+key.String())...)
		}
		slices.Sort(lines)
	case fmt.Sprint(wanted) != fmt.Sprint(reflect.Indirect(found)) && !stacks.IsPlaceholder(fmt.Sprint(wanted)):
		lines = append(lines, fmt.Sprintf("    %s: %v -> %v", path[1:], reflect.Indirect(found), wanted))
	}
	return lines
}

// extensionObjects returns the kustomizations, and the Secret with their values, that the extension would make.
func extensionObjects(resources []stacks.Resource) (objects []map[string]any) {
	type object = map[string]any
	for _, resource := range resources {
		name, spec := specIn(resource)
		metadata := func(name string) object { return object{"name": name, "namespace": spec.Namespace} }
		protected, _ := resource.Inputs["configurationProtectedSettings"].(object)
		if inner, isGeneric := resource.Inputs["properties"].(object); isGeneric {
			protected, _ = inner["configurationProtectedSettings"].(object)
		}
		objects = append(objects, object{"apiVersion": "v1", "kind": "Secret", "metadata": metadata(arm.Configuration{Name: name}.ProtectedSecret()), "data": protected})
		for _, key := range slices.Sorted(maps.Keys(spec.Kustomizations)) {
			k := spec.Kustomizations[key]
			inner := object{"path": k.Path, "prune": k.Prune, "suspend": spec.Suspend, "sourceRef": object{"kind": spec.SourceKind, "name": name}}
			if len(k.PostBuild.Substitute)+len(k.PostBuild.SubstituteFrom) > 0 {
				var build object
				decode(object{"substitute": k.PostBuild.Substitute, "substituteFrom": k.PostBuild.SubstituteFrom}, &build)
				inner["postBuild"] = build
			}
			objects = append(objects, object{"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata(name + "-" + key), "spec": inner})
		}
	}
	return objects
}
