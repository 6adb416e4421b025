package e2e

import "strings"

// withPolicy gives an object one of Flux's policies, in its labels or in its annotations.
func withPolicy(object doc, where, policy string) doc {
	return object.with("%s", policyPatch(where, policy))
}

func policyPatch(where, policy string) string {
	return "metadata: {" + where + ": {kustomize.toolkit.fluxcd.io/" + policy + "}}"
}

// policyFeatures are the policies that an object can have in its labels or in its annotations.
func policyFeatures(where string) []feature {
	features := []feature{
		{name: "prune: disabled", write: func(d *draft) {
			role := where + "-kept-" + d.either("one", "two")
			d.manifest(role+".yaml", withPolicy(configMapDoc(role, "a"), where, "prune: "+d.oneOf("disabled", "Disabled")))
		}},
		{name: "reconcile: disabled or ssa: Ignore, in Git", write: func(d *draft) {
			writeSkipped(d, where, "skipped", "reconcile: disabled")
			writeSkipped(d, where, "disregarded", "ssa: Ignore")
		}},
		{name: "reconcile: disabled or ssa: Ignore, by hand", avoids: renames, write: func(d *draft) {
			value := d.either("one", "two")
			edited, removed := where+"-paused", where+"-paused-"+value
			d.manifest(edited+".yaml", configMapDoc(edited, value), configMapDoc(removed, "a"))
			for _, role := range []string{edited, removed} {
				d.patchByHand("configmap/CASE-"+role, "kubectl-edit", policyPatch(where, d.oneOf("reconcile: disabled", "ssa: Ignore")))
			}
		}},
		{name: "ssa: IfNotPresent", write: func(d *draft) {
			value, policy := d.either("one", "two"), "ssa: "+d.oneOf("IfNotPresent", "ifnotpresent")
			d.manifest(where+"-seeds.yaml", withPolicy(configMapDoc(where+"-seed", value), where, policy),
				withPolicy(configMapDoc(where+"-seed-"+value, "a"), where, policy))
			writeSkipped(d, where, "seeded", policy)
		}},
		{name: "ssa: Merge", avoids: renames, write: func(d *draft) {
			role := where + "-merged"
			d.manifest(role+".yaml", withPolicy(configMapDoc(role, d.oneOf("one", d.either("one", "two"))), where, "ssa: Merge"))
			d.patchByHand("configmap/CASE-"+role, "kubectl-edit", "data: {more: by-hand}")
		}},
		{name: "force: enabled", write: func(d *draft) {
			// It is enough that either the manifest or the live object has the policy.
			object := immutableDoc(d, where+"-forced")
			if d.flipCoin() || d.second {
				withPolicy(object, where, "force: enabled")
			}
			d.manifest(where+"-forced.yaml", object)
		}},
		{name: "substitute: disabled", part: inSpec, is: hasVariables, write: func(d *draft) {
			d.spec("postBuild: {substitute: {%s: %s}}", where, d.either("one", "two"))
			d.manifest(where+"-script.yaml", configMapDoc(where+"-substituted", "${"+where+"}"),
				withPolicy(configMapDoc(where+"-script", "${"+where+"} ${undefined}"), where, "substitute: disabled"))
		}},
	}
	for i := range features {
		features[i].name += " (" + strings.TrimSuffix(where, "s") + ")"
	}
	return features
}

// writeSkipped writes an object that gets a policy together with a new value.
func writeSkipped(d *draft, where, role, policy string) {
	object := configMapDoc(where+"-"+role, d.either("one", "two"))
	if d.second {
		withPolicy(object, where, policy)
	}
	d.manifest(where+"-"+role+".yaml", object)
}
