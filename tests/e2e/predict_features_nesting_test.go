package e2e

// nestingFeatures add, remove and suspend Kustomizations, and move objects between them.
var nestingFeatures = []feature{
	removalFeature("prune: true", "deletionPolicy: MirrorPrune"),
	removalFeature("prune: false", "prune: false"),
	removalFeature("deletionPolicy: Delete", "prune: false, deletionPolicy: Delete"),
	removalFeature("deletionPolicy: WaitForTermination", "prune: false, deletionPolicy: WaitForTermination"),
	removalFeature("deletionPolicy: Orphan", "deletionPolicy: Orphan"),
	{name: "a Kustomization removed with its files and source", part: inSpec, leadOnly: true, avoids: hasGrandchild, write: func(d *draft) {
		d.isAbsent = d.second
	}},
	{name: "a Kustomization removed while it is suspended", part: inSpec, leadOnly: true, write: func(d *draft) {
		if d.second {
			d.main = nil
		} else {
			suspendByHand(d)
		}
	}},
	{name: "suspend in Git", part: inSpec, leadOnly: true, write: func(d *draft) {
		d.spec("suspend: %t, commonMetadata: {labels: {state: %s}}", d.second, d.either("running", "suspended"))
	}},
	{name: "suspend by hand", leadOnly: true, write: func(d *draft) {
		d.manifest("frozen.yaml", configMapDoc("frozen", d.either("one", "two")), configMapDoc("frozen-"+d.either("one", "two"), "a"))
		suspendByHand(d)
	}},
	{name: "another path", part: inSpec, leadOnly: true, write: func(d *draft) {
		d.file("elsewhere/objects.yaml", yamlOf(configMapDoc("bystander", "constant"), configMapDoc("elsewhere", "a")))
		d.spec("path: %s/%s", caseFolder, d.either("app", "elsewhere"))
	}},
	{name: "a Kustomization in a nested one", is: hasGrandchild, avoids: renames, write: func(d *draft) {
		grandchild := d.kustomization("grandchild", "grandchild")
		d.file("grandchild/config.yaml", yamlOf(configMapDoc("grandchild", "a")))
		isAlwaysThere := d.flipCoin()
		if isAlwaysThere || d.second {
			d.manifest("grandchild.yaml", grandchild.with("spec: {commonMetadata: {labels: {age: %s}}}", d.either("one", "two")))
		}
	}},
	{name: "a Kustomization that is renamed", part: inSpec, write: func(d *draft) {
		d.sibling(d.kustomization(d.either("old-name", "new-name"), "inherited").with("spec: {prune: %t}", d.flipCoin()))
		d.file("inherited/config.yaml", yamlOf(configMapDoc("inherited", "a")))
		d.moved = append(d.moved, "CASE-inherited")
	}},
	{name: "an object that moves", write: func(d *draft) {
		writeMove(d, "moved", configMapDoc("moved", "a"))
	}},
	{name: "an object that moves, with dependsOn", write: func(d *draft) {
		d.spec("dependsOn: [{name: CASE-ordered}]")
		writeMove(d, "ordered", configMapDoc("ordered", "a"))
	}},
	{name: "a Namespace that moves", avoids: renames, write: func(d *draft) {
		writeMove(d, "travelling", clusterDoc("v1", "Namespace", "travelling"), configMapDoc("travelling", "a").in("CASE-travelling"))
		d.protected = append(d.protected, "Namespace/CASE-travelling")
	}},
}

// removalFeature has a main Kustomization only in its first state. The files stay.
func removalFeature(name, spec string) feature {
	return feature{name: "a Kustomization removed with " + name, part: inSpec, leadOnly: true, write: func(d *draft) {
		d.spec("%s", spec)
		if d.second {
			d.main = nil
		}
	}}
}

// suspendByHand uses the field manager of `flux suspend`, whose changes kustomize-controller does not undo.
func suspendByHand(d *draft) {
	d.patchByHand("kustomization/CASE-main --namespace flux-system", "flux", "spec: {suspend: true}")
}

// writeMove gives objects to the main Kustomization in the first state, and to another in the second.
func writeMove(d *draft, role string, objects ...doc) {
	d.sibling(d.kustomization(role, role))
	if d.second {
		d.file(role+"/objects.yaml", yamlOf(objects...))
	} else {
		d.manifest(role+".yaml", objects...)
	}
	d.moved = append(d.moved, "CASE-"+role)
}
