// Package sops deals with what SOPS has encrypted, without any key. A value's ciphertext stands in for it: as long
// as the ciphertext stays the same, so does the value.
package sops

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

const (
	ciphertextPattern = `ENC\[AES256_GCM,data:[^,\s]*,iv:[^,\s]+,tag:[^,\s]+,type:\w+\]`
	// metadataKey holds SOPS's own data in a YAML or JSON file. In a dotenv file, that has the prefix envPrefix.
	metadataKey = "sops"
	envPrefix   = "sops_"
)

var (
	ciphertext      = regexp.MustCompile(ciphertextPattern)
	wholeCiphertext = regexp.MustCompile(`^` + ciphertextPattern + `$`)
	// mac matches the checksum of a file in any format. It changes at every save, even if no value does.
	mac = regexp.MustCompile(`mac"?\s*[:=]\s*"?` + ciphertextPattern)
)

// ContainsCiphertext reports whether SOPS has encrypted any part of a text.
func ContainsCiphertext(text string) bool { return ciphertext.MatchString(text) }

// EnvStandIn returns a dotenv file with the keys that it has once it is decrypted.
func EnvStandIn(content []byte) []byte {
	var kept []byte
	for line := range bytes.Lines(content) {
		if !bytes.HasPrefix(line, []byte(envPrefix)) {
			kept = append(kept, line...)
		}
	}
	return kept
}

// FileStandIn returns one ciphertext that changes whenever the content of an encrypted file may have. It does not
// change with the keys that can decrypt the file.
func FileStandIn(content []byte) []byte {
	values := PatchStandIn(content)
	if bytes.Equal(values, content) { // dotenv or INI
		values, _, _ = bytes.Cut(EnvStandIn(content), []byte("["+metadataKey+"]"))
	}
	return fmt.Appendf(nil, "ENC[AES256_GCM,data:%x,iv:none,tag:none,type:str]", sha256.Sum256(values))
}

// PatchStandIn returns a YAML or JSON file without SOPS's own data. It returns any other file unchanged.
func PatchStandIn(content []byte) []byte {
	var documents [][]byte
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return bytes.Join(documents, []byte("---\n"))
		}
		var fields map[string]any
		if err != nil || yaml.Unmarshal(document, &fields) != nil || fields[metadataKey] == nil {
			return content
		}
		delete(fields, metadataKey)
		stripped, _ := yaml.Marshal(fields) // it was decoded from YAML
		documents = append(documents, stripped)
	}
}

// IsExempt reports whether an object is meant to reach the cluster encrypted.
func IsExempt(o *object.Manifest) bool {
	return strings.EqualFold(o.GetAnnotations()[fluxapi.DecryptPolicy], fluxapi.Disabled)
}

// Decrypt does to an object what Flux's decryption does, except that the ciphertexts stay as stand-ins. It returns
// their paths.
func Decrypt(o *object.Manifest) (encrypted []string) {
	if IsExempt(o) {
		return nil
	}
	if hasMetadata(o) {
		delete(o.Object, metadataKey)
	}
	if data, isMap := o.Object["data"].(map[string]any); isMap && object.IsCore(o, "Secret") {
		for key, value := range data {
			if file := decode(value); mac.MatchString(file) {
				data[key] = base64.StdEncoding.EncodeToString(FileStandIn([]byte(file)))
			}
		}
	}
	for path, text := range textsOf(o) {
		if wholeCiphertext.MatchString(text) {
			encrypted = append(encrypted, path)
		}
	}
	return encrypted
}

// Leftover returns the path of a field that would reach the cluster encrypted, or "" if there is none. If Flux
// decrypts the object, Decrypt must have been called.
func Leftover(o *object.Manifest, isDecrypted bool) string {
	// An operator in the cluster decrypts a SopsSecret.
	if IsExempt(o) || o.GetKind() == "SopsSecret" {
		return ""
	}
	if hasMetadata(o) {
		return metadataKey
	}
	first := ""
	for path, text := range textsOf(o) {
		isEncryptedFile := mac.MatchString(text) || strings.HasSuffix(path, "."+envPrefix+"mac")
		isLeftover := isEncryptedFile || !isDecrypted && wholeCiphertext.MatchString(text)
		if isLeftover && (first == "" || path < first) {
			first = path
		}
	}
	return first
}

// Touches reports whether Decrypt or Leftover may have anything to do with an object.
func Touches(o *object.Manifest) bool {
	return hasMetadata(o) || mayHaveCiphertext(o.Object) || object.IsCore(o, "Secret") && len(textsOf(o)) > 0
}

// mayHaveCiphertext searches the strings below a node. Unlike textsOf, it makes no paths and decodes nothing.
func mayHaveCiphertext(node any) bool {
	switch node := node.(type) {
	case string:
		return strings.Contains(node, "ENC[")
	case []any:
		return slices.ContainsFunc(node, mayHaveCiphertext)
	case map[string]any:
		for _, child := range node {
			if mayHaveCiphertext(child) {
				return true
			}
		}
	}
	return false
}

func hasMetadata(o *object.Manifest) bool {
	metadata, _ := o.Object[metadataKey].(map[string]any)
	return metadata["mac"] != nil
}

// textsOf returns an object's strings by their paths. Those of a Secret's data are decoded.
func textsOf(o *object.Manifest) map[string]string {
	texts := map[string]string{}
	for path, leaf := range object.Flatten(o.Object) {
		text, isText := leaf.(string)
		if isText && object.IsCore(o, "Secret") && strings.HasPrefix(path, "data.") {
			text = decode(text)
		}
		if strings.Contains(text, "ENC[") {
			texts[path] = text
		}
	}
	return texts
}

// decode returns a value of a Secret's data, or the value itself if it is not base64, as a ciphertext is not.
func decode(value any) string {
	text, _ := value.(string)
	decoded, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return text
	}
	return string(decoded)
}
