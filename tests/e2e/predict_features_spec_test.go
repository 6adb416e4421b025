package e2e

import "strings"

// specFeatures are the settings of a Kustomization.
var specFeatures = []feature{
	{name: "prune: false", is: keepsObjects, write: func(d *draft) {
		d.spec("prune: false")
		d.manifest("abandoned.yaml", configMapDoc("abandoned-"+d.either("one", "two"), "a"))
	}},
	{name: "force", write: func(d *draft) {
		d.spec("force: true")
		d.manifest("forced.yaml", immutableDoc(d, "forced"), configMapDoc("mutable", d.either("one", "two")))
	}},
	{name: "targetNamespace", part: inSpec, is: renames, write: func(d *draft) {
		d.spec("%s", d.either(d.oneOf("", "targetNamespace: default"), "targetNamespace: kube-public"))
	}},
	{name: "namePrefix", part: inSpec, is: renames, write: func(d *draft) {
		d.spec("%s", d.either(d.oneOf("", "namePrefix: one-"), "namePrefix: two-"))
	}},
	{name: "nameSuffix", part: inSpec, is: renames, write: func(d *draft) {
		d.spec("%s", d.either(d.oneOf("", "nameSuffix: -one"), "nameSuffix: -two"))
	}},
	{name: "patches", part: inSpec, anyOrder: true, write: func(d *draft) {
		d.manifest("patched.yaml", configMapDoc("patched", "a"))
		if d.second {
			patch := d.oneOf("- {op: replace, path: /data/value, value: b}", yamlOf(configMapDoc("patched", "b")))
			d.spec("patches: [{target: {kind: ConfigMap, name: CASE-patched}, patch: %q}]", patch)
		}
	}},
	{name: "a patch that deletes", part: inSpec, write: func(d *draft) {
		d.manifest("dropped.yaml", configMapDoc("dropped", "a"))
		if d.second {
			patch := yamlOf(objectDoc("v1", "ConfigMap", "dropped").with("$patch: delete"))
			d.spec("patches: [{target: {kind: ConfigMap, name: CASE-dropped}, patch: %q}]", patch)
		}
	}},
	{name: "images", part: inSpec, anyOrder: true, write: func(d *draft) {
		d.manifest("images.yaml", deploymentDoc("images", containerOf("replaced", "1")))
		if d.second {
			image := d.oneOf("newTag: '2'", "newTag: '1'", "newName: example.com/mirror", "digest: 'sha256:"+strings.Repeat("a", 64)+"'")
			d.spec("images: [{name: example.com/replaced, %s}]", image)
		}
	}},
	{name: "components", part: inSpec, write: func(d *draft) {
		writeComponent(d, "chosen")
		d.manifest("chosen.yaml", configMapDoc("chosen-target", "a"))
		if d.second {
			d.spec("components: [../chosen]")
		}
	}},
	{name: "ignoreMissingComponents", write: func(d *draft) {
		d.spec("components: [../optional], ignoreMissingComponents: true")
		d.manifest("optional.yaml", configMapDoc("optional-target", "a"))
		if d.second {
			writeComponent(d, "optional")
		}
	}},
	{name: "commonMetadata", part: inSpec, anyOrder: true, write: func(d *draft) {
		where := d.oneOf("labels", "annotations")
		d.manifest("labelled.yaml", configMapDoc("labelled", "a").with("metadata: {%s: {team: shop}}", where))
		if d.second {
			d.spec("commonMetadata: {%s: {team: shop}}", where)
		}
	}},
	{name: "buildMetadata", part: inSpec, write: func(d *draft) {
		if d.second {
			d.spec("buildMetadata: [%s]", d.oneOf("originAnnotations", "originAnnotations, transformerAnnotations"))
		}
	}},
	{name: "ignore rules for a change in Git", write: func(d *draft) {
		d.spec("ignore: [{paths: [/data/value], target: {kind: ConfigMap, labelSelector: rule=git}}]")
		const selected = "metadata: {labels: {rule: git}}"
		value := d.either("one", "two")
		d.manifest("rules.yaml", configMapDoc("rule-only", value).with(selected),
			configMapDoc("rule-and-more", value).with(selected).with("data: {more: %s}", value), configMapDoc("rule-unselected", value))
	}},
	{name: "ignore rules for a change by hand", avoids: renames, write: func(d *draft) {
		d.spec("ignore: [{paths: [/spec/replicas]}]")
		d.manifest("scaled.yaml", deploymentDoc("scaled", containerOf("web", d.oneOf("1", d.either("1", "2")))))
		d.patchByHand("deployment/CASE-scaled", d.oneOf("operator", "kubectl-edit"), "spec: {replicas: 1}")
	}},
}

// immutableDoc returns an object whose two states differ in an immutable field.
func immutableDoc(d *draft, role string) doc {
	value := d.either("one", "two")
	switch d.oneOf("Job", "ConfigMap", "Secret", "Deployment") {
	case "Job":
		return jobDoc(role, value)
	case "ConfigMap":
		return configMapDoc(role, value).with("immutable: true")
	case "Secret":
		return secretDoc(role, "secret-"+value).with("immutable: true")
	default:
		return deploymentDoc(role, containerOf("web", "1")).
			with("spec: {selector: {matchLabels: {track: %[1]s}}, template: {metadata: {labels: {track: %[1]s}}}}", value)
	}
}

// writeComponent writes a component that adds one object and patches another.
func writeComponent(d *draft, role string) {
	d.file(role+"/config.yaml", yamlOf(configMapDoc(role+"-component", "a")))
	d.file(role+"/kustomization.yaml", yamlOf(componentDoc().with(`resources: [config.yaml],
		patches: [{target: {name: CASE-%s-target}, patch: "- {op: add, path: /data/more, value: b}"}]`, role)))
}

// variableFeatures are about postBuild. A variable from outside the spec can change before or after the spec does,
// so it avoids objects that keep what was applied in between.
var variableFeatures = []feature{
	{name: "substitute", part: inSpec, anyOrder: true, is: hasVariables, write: func(d *draft) {
		d.spec("postBuild: {substitute: {colour: %s}}", d.either("red", "rose"))
		d.manifest("colours.yaml", configMapDoc("colour", d.oneOf("${colour}", "${colour^^}", "${colour:=grey}")),
			configMapDoc("colour-initial", "is ${colour:0:1}"), configMapDoc("colour-escaped", "$${colour} and $colour"))
	}},
	{name: "substitute in a name", part: inSpec, is: hasVariables, write: func(d *draft) {
		d.spec("postBuild: {substitute: {zone: %s}}", d.either("east", "west"))
		d.manifest("zone.yaml", objectDoc("v1", "ConfigMap", "zone").with("metadata: {name: 'CASE-${zone}'}"))
	}},
	{name: "substituteFrom an object in Git", part: inSpec, is: hasVariables, avoids: keepsObjects, write: func(d *draft) {
		d.sibling(variablesFrom(d, "git", d.either("first-value", "second-value"), false))
	}},
	{name: "substituteFrom an object in the cluster", part: inSpec, is: hasVariables, avoids: keepsObjects, write: func(d *draft) {
		variables := variablesFrom(d, "live", d.either("first-value", "second-value"), false)
		d.prerequisites = append(d.prerequisites, handEdit{args: []string{"create"}, object: variables})
		if d.flipCoin() {
			key := map[any]string{"ConfigMap": "data", "Secret": "stringData"}[variables["kind"]]
			d.patchByHand(variables["kind"].(string)+"/CASE-live-variables --namespace flux-system", "operator", key+": {live: third-value}")
		}
	}},
	{name: "substituteFrom an optional object", part: inSpec, is: hasVariables, avoids: keepsObjects, write: func(d *draft) {
		if variables := variablesFrom(d, "maybe", "present-value", true); d.second {
			d.sibling(variables)
		}
	}},
	{name: "variables that override each other", part: inSpec, is: hasVariables, avoids: keepsObjects, write: func(d *draft) {
		value := d.either("one", "two")
		d.sibling(objectDoc("v1", "ConfigMap", "early").in("flux-system").with("data: {early: %[1]s, late: %[1]s, inline: %[1]s}", value))
		d.sibling(objectDoc("v1", "ConfigMap", "late").in("flux-system").with("data: {late: constant, inline: %s}", value))
		d.spec("postBuild: {substitute: {inline: constant}, substituteFrom: [{kind: ConfigMap, name: CASE-early}, {kind: ConfigMap, name: CASE-late}]}")
		d.manifest("overrides.yaml", configMapDoc("early", "${early}"), configMapDoc("late", "${late}"), configMapDoc("inline", "${inline}"))
	}},
	{name: "substituteFrom the fleet's values", part: inSpec, is: hasVariables, avoids: keepsObjects, write: func(d *draft) {
		d.values[d.name] = d.either("one", "two")
		d.spec("postBuild: {substituteFrom: [{kind: '${values_kind}', name: '${values_name}'}]}")
		d.manifest("fleet.yaml", configMapDoc("fleet", "${CASE}"))
	}},
	{name: "substituteStrategy", part: inSpec, avoids: hasVariables, write: func(d *draft) {
		d.spec("postBuild: {substituteFrom: [{kind: ConfigMap, name: CASE-absent, optional: true}], %s}",
			d.either(d.oneOf("", "substituteStrategy: WithVariables"), "substituteStrategy: Always"))
		d.manifest("strategy.yaml", configMapDoc("strategy", "${unset:=fallback}"))
	}},
}

// variablesFrom returns a ConfigMap or a Secret with one variable. It makes the main Kustomization read and use that.
func variablesFrom(d *draft, variable, value string, optional bool) doc {
	kind, key := "ConfigMap", "data"
	if d.flipCoin() {
		kind, key = "Secret", "stringData"
	}
	d.spec("postBuild: {substituteFrom: [{kind: %s, name: CASE-%s-variables, optional: %t}]}", kind, variable, optional)
	d.manifest(variable+"-user.yaml", configMapDoc(variable+"-user", "${"+variable+":=fallback}"))
	return objectDoc("v1", kind, variable+"-variables").in("flux-system").with("%s: {%s: %s}", key, variable, value)
}
