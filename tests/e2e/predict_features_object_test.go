package e2e

import "encoding/base64"

// folderFeatures decide how the files of a folder become objects.
var folderFeatures = []feature{
	{name: "a kustomization.yaml that leaves a file out", is: listsFiles, avoids: listsFiles, write: func(d *draft) {
		d.file("app/unlisted.yaml", yamlOf(configMapDoc("unlisted", "a")))
		if d.second {
			d.appKustomization = kustomizeDoc()
		}
	}},
	{name: "a kustomization.yaml that renames", is: listsFiles | renames, avoids: listsFiles, write: func(d *draft) {
		setting := d.oneOf("namePrefix: file-", "nameSuffix: -file", "namespace: kube-public")
		d.appKustomization = kustomizeDoc().with("%s", d.either("", setting))
	}},
	{name: "a kustomization.yaml with labels", is: listsFiles, avoids: listsFiles, write: func(d *draft) {
		d.appKustomization = kustomizeDoc().with("labels: [{pairs: {tier: %s}}]", d.either("one", "two"))
	}},
	{name: "an overlay on a base outside the path", write: func(d *draft) {
		d.file("base/kustomization.yaml", yamlOf(kustomizeDoc().with("resources: [objects.yaml]")))
		d.file("base/objects.yaml", yamlOf(configMapDoc("base", d.either("one", "two")), configMapDoc("overlaid", d.either("one", "two"))))
		d.file("app/overlay/patch.yaml", yamlOf(configMapDoc("overlaid", "constant")))
		d.subfolder("overlay", kustomizeDoc().with("resources: [../../base], patches: [{path: patch.yaml}]"))
	}},
	{name: "file extensions", avoids: listsFiles, write: func(d *draft) {
		d.manifest("extension."+d.either("yml", d.oneOf("json", "yaml.txt", "YAML")), configMapDoc("extension", "a"))
	}},
	{name: "a file that is renamed and reformatted", write: func(d *draft) {
		name := d.either("old.yaml", "deep/er/new.yaml")
		d.file("app/"+name, d.either("", "---\n# A comment.\n---\n")+yamlOf(configMapDoc("reformatted", "a")))
		d.resources = append(d.resources, name)
	}},
	{name: "a List", write: func(d *draft) {
		items := []doc{configMapDoc("item", d.either("one", "two")), configMapDoc("item-"+d.either("one", "two"), "a")}
		d.manifest("list.yaml", doc{"apiVersion": "v1", "kind": d.oneOf("List", "ConfigMapList"), "items": items})
	}},
	{name: "configMapGenerator", write: func(d *draft) {
		d.file("app/settings/settings.properties", "colour="+d.either("red", "blue"))
		d.file("app/settings/reader.yaml", yamlOf(deploymentDoc("settings", containerOf("reader", "1", "envFrom: [{configMapRef: {name: CASE-settings}}]"))))
		d.subfolder("settings", kustomizeDoc().with(`resources: [reader.yaml], generatorOptions: {disableNameSuffixHash: %t},
			configMapGenerator: [{name: CASE-settings, namespace: default, files: [settings.properties]}]`, d.flipCoin()))
	}},
	{name: "secretGenerator", write: func(d *draft) {
		d.subfolder("token", kustomizeDoc().with("secretGenerator: [{name: CASE-token, namespace: default, literals: [token=%s]}]",
			d.either("first-token", "second-token")))
	}},
	{name: "a folder that becomes empty", write: func(d *draft) {
		d.sibling(d.kustomization("emptied", "emptied"))
		if !d.second {
			d.file("emptied/config.yaml", yamlOf(configMapDoc("emptied", "a")))
		}
	}},
}

// objectFeatures change manifests in ways that the API server has a say in.
var objectFeatures = []feature{
	{name: "an object that is edited", anyOrder: true, write: func(d *draft) {
		object := configMapDoc("edited", "a")
		edit := d.oneOf("data: {value: b}", "data: {more: b}", "metadata: {labels: {a: b}}", "metadata: {annotations: {a: b}}")
		d.manifest("edited.yaml", object.with("%s", d.either("", edit)))
	}},
	{name: "an object that is added", anyOrder: true, write: func(d *draft) {
		if d.second {
			d.manifest("added.yaml", deploymentDoc("added", containerOf("web", "1")),
				objectDoc("v1", "Service", "added").with("spec: {ports: [{port: 80}]}"), objectDoc("v1", "ServiceAccount", "added"))
		}
	}},
	{name: "a cluster-scoped object", write: func(d *draft) {
		const rules = "rules: [{apiGroups: [''], resources: [pods], verbs: [%s]}]"
		d.manifest("roles.yaml",
			clusterDoc("rbac.authorization.k8s.io/v1", "ClusterRole", "role").with(rules, d.either("get", "list")),
			// The API server drops the namespace.
			objectDoc("rbac.authorization.k8s.io/v1", "ClusterRole", "role-"+d.oneOf("constant", d.either("one", "two"))).with(rules, "get"))
	}},
	{name: "containers that are added or reordered", anyOrder: true, write: func(d *draft) {
		web, side := containerOf("web", "1"), containerOf("side", "1")
		d.manifest("containers.yaml", deploymentDoc("containers", d.either(d.oneOf(web, web+", "+side), side+", "+web)))
	}},
	{name: "an empty item in a list", write: func(d *draft) {
		d.manifest("policy.yaml", objectDoc("networking.k8s.io/v1", "NetworkPolicy", "ingress").
			with("spec: {podSelector: {}, ingress: [%s]}", d.either("", "{}")))
	}},
	{name: "the same value in other words", write: func(d *draft) {
		limits := d.either("resources: {limits: {cpu: 1000m, memory: 1024Mi}}", "resources: {limits: {cpu: 1, memory: 1Gi}}")
		d.manifest("reworded.yaml", deploymentDoc("reworded", containerOf("web", "1", limits, d.either("", "imagePullPolicy: IfNotPresent"))),
			objectDoc("v1", "Service", "reworded").with("spec: {ports: [{port: 80, %s}]}", d.either("", "protocol: TCP, targetPort: 80")))
	}},
	{name: "a Secret's stringData", write: func(d *draft) {
		encoded := "data: {value: " + base64.StdEncoding.EncodeToString([]byte("plain-text")) + "}"
		d.manifest("secrets.yaml",
			objectDoc("v1", "Secret", "encoded").with("%s", d.either("stringData: {value: plain-text}", encoded)),
			secretDoc("keys", "plain-text").with("%s", d.either("", "stringData: {more: other-text}")))
	}},
	{name: "another version of an object's API", write: func(d *draft) {
		d.manifest("scaler.yaml", objectDoc(d.either("autoscaling/v1", "autoscaling/v2"), "HorizontalPodAutoscaler", "scaler").
			with("spec: {maxReplicas: %s, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}}", d.oneOf("2", d.either("2", "3"))))
	}},
	{name: "a Namespace with its objects", avoids: renames, write: func(d *draft) {
		if !d.second {
			return
		}
		d.manifest("namespace.yaml", clusterDoc("v1", "Namespace", "space"), configMapDoc("tenant", "a").in("CASE-space"),
			deploymentDoc("tenant", containerOf("web", "1")).in("CASE-space"),
			withPolicy(configMapDoc("unpruned", "a").in("CASE-space"), "annotations", "prune: disabled"))
		d.createByHand(secretDoc("stranger", "by-hand").in("CASE-space"))
		d.protected = append(d.protected, "Namespace/CASE-space")
	}},
	{name: "a CRD with its objects", write: func(d *draft) {
		if !d.second {
			return
		}
		scope, newDoc := "Namespaced", objectDoc
		if d.flipCoin() {
			scope, newDoc = "Cluster", clusterDoc
		}
		d.manifest("widgets.yaml", crdDoc("Widget", scope, "size"), newDoc("CASE.example.com/v1", "Widget", "widget").with("spec: {size: small}"))
		d.createByHand(newDoc("CASE.example.com/v1", "Widget", "stranger"))
		d.protected = append(d.protected, "CustomResourceDefinition/widgets.CASE.example.com")
	}},
	{name: "a CRD's new field with its use", write: func(d *draft) {
		crd, gadget := crdDoc("Gadget", "Namespaced", "size"), objectDoc("CASE.example.com/v1", "Gadget", "gadget").with("spec: {size: small}")
		if d.second {
			crd = crdDoc("Gadget", "Namespaced", "size", "colour")
			gadget.with("spec: {colour: red}")
		}
		d.manifest("gadgets.yaml", crd, gadget)
		d.protected = append(d.protected, "CustomResourceDefinition/gadgets.CASE.example.com")
	}},
}

// driftFeatures change the cluster by hand before the plan. A Kustomization with its own source may correct that from
// the old revision before it sees the new one, so they avoid whatever would make that matter.
var driftFeatures = []feature{
	{name: "drift: a field that Git sets", avoids: renames, write: func(d *draft) {
		d.manifest("drifted.yaml", configMapDoc("drifted", "a"))
		d.patchByHand("configmap/CASE-drifted", d.oneOf("kubectl-edit", "operator"), "data: {value: by-hand}")
	}},
	{name: "drift: a field that Git does not set", avoids: renames, write: func(d *draft) {
		d.manifest("extended.yaml", configMapDoc("extended-by-kubectl", "a"), configMapDoc("extended-by-operator", "a"))
		d.patchByHand("configmap/CASE-extended-by-kubectl", "kubectl-edit", "data: {more: by-hand}")
		d.patchByHand("configmap/CASE-extended-by-operator", "operator", "data: {more: by-hand}")
	}},
	{name: "drift: a deleted object", avoids: renames | keepsObjects, write: func(d *draft) {
		d.manifest("missing.yaml", configMapDoc("missing", "a"), configMapDoc("missing-"+d.either("one", "two"), "a"))
		d.byHand("delete configmap CASE-missing CASE-missing-" + d.either("one", "two"))
	}},
	{name: "drift: an object that exists already", avoids: renames, write: func(d *draft) {
		if d.second {
			d.manifest("adopted.yaml", configMapDoc("adopted", "a"))
		} else {
			d.createByHand(configMapDoc("adopted", "a"))
		}
	}},
	{name: "drift: an object that has another owner", avoids: renames | ownSource, write: func(d *draft) {
		if !d.second {
			d.manifest("taken.yaml", configMapDoc("taken", "a"))
			d.patchByHand("configmap/CASE-taken", "operator", "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: elsewhere}}")
		}
	}},
}
