package e2e

// predictKeySecret holds the age key of all cases.
const predictKeySecret = "sops-age"

// sopsFeatures each have one secret that is rotated, and one that stays as it is.
var sopsFeatures = []feature{
	{name: "SOPS: a Secret that is rotated", write: func(d *draft) {
		writeEncryptedSecret(d, "rotated", d.either("first-password", "second-password"))
		writeEncryptedSecret(d, "unrotated", "constant-password")
	}},
	{name: "SOPS: a Secret that is added", write: func(d *draft) {
		writeEncryptedSecret(d, "established", "constant-password")
		if d.second {
			writeEncryptedSecret(d, "introduced", "new-password")
		}
	}},
	{name: "SOPS: a secretGenerator", write: func(d *draft) {
		writeEncryptedGenerator(d, "env-rotated", d.either("first-password", "second-password"), true)
		writeEncryptedGenerator(d, "env-unrotated", "constant-password", true)
	}},
	{name: "SOPS: a secretGenerator without a hash", write: func(d *draft) {
		writeEncryptedGenerator(d, "fixed-rotated", d.either("first-password", "second-password"), false)
		writeEncryptedGenerator(d, "fixed-unrotated", "constant-password", false)
	}},
}

func writeEncryptedSecret(d *draft, role, password string) {
	writeEncrypted(d, "app/"+role+".yaml", yamlOf(secretDoc(role, password)))
	d.resources = append(d.resources, role+".yaml")
}

// writeEncryptedGenerator also writes a Deployment that refers to the generated Secret.
func writeEncryptedGenerator(d *draft, role, password string, hasHash bool) {
	writeEncrypted(d, "app/"+role+"/db.env", "password="+password+"\n")
	d.file("app/"+role+"/reader.yaml", yamlOf(deploymentDoc(role, containerOf("reader", "1", "envFrom: [{secretRef: {name: CASE-"+role+"}}]"))))
	d.subfolder(role, kustomizeDoc().with(`resources: [reader.yaml], generatorOptions: {disableNameSuffixHash: %t},
		secretGenerator: [{name: CASE-%s, namespace: default, envs: [db.env]}]`, !hasHash, role))
}

func writeEncrypted(d *draft, name, plaintext string) {
	d.spec("decryption: {provider: sops, secretRef: {name: %s}}", predictKeySecret)
	d.file(name, d.encrypt(name, d.expand(plaintext)))
}
