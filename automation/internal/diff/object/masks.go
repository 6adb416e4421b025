package object

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Masks say what a diff must not show of an object, and what it cannot know.
//
// Secrets are masked by the fields and names that they end up in. Searching for a secret's text is not enough: it
// may be very short, only a part or a hash of it may be used, or it may have been rotated since.
type Masks struct {
	// MaskedName is the object's name with a mask in place of each secret or unknown value. It is empty if the name
	// needs no mask.
	MaskedName string
	// Hidden holds the fields that contain a secret.
	Hidden Paths
	// Unknown holds the fields whose real value only the cluster has. Each has a stand-in, which stays the same as
	// long as the real value is not known to change.
	Unknown Paths
	// SecretKeys are the field paths that contain a secret themselves, with a mask in its place. PlainPaths are
	// paths that are known to contain none.
	SecretKeys []string
	PlainPaths Paths
	// MayHoldSecrets is true if secrets, or values that could be secrets, were among its inputs.
	MayHoldSecrets bool
	// HideOldValues masks the values before a change. It is for an object that may hold secrets, if no earlier
	// build shows which fields they went into.
	HideOldValues bool
}

// Hide adds to the hidden fields.
func (m *Masks) Hide(paths ...string) {
	if m.Hidden == nil {
		m.Hidden = Paths{}
	}
	for _, path := range paths {
		m.Hidden[path] = true
	}
}

// MarkUnknown adds to the unknown fields.
func (m *Masks) MarkUnknown(path string) {
	if m.Unknown == nil {
		m.Unknown = Paths{}
	}
	m.Unknown[path] = true
}

// With returns masks that also hide the fields in which an earlier build of the object had secrets.
func (m Masks) With(earlier Masks) Masks {
	m.Hidden = m.Hidden.Union(earlier.Hidden)
	m.HideOldValues = m.HideOldValues || earlier.HideOldValues
	m.SecretKeys = slices.Concat(m.SecretKeys, earlier.SecretKeys)
	if m.PlainPaths == nil {
		m.PlainPaths = earlier.PlainPaths
	}
	return m
}

// HideDifferences hides every field and every path of an object that its twin does not have.
func (m *Masks) HideDifferences(o, twin *Manifest) {
	scrambled := flatten(twin.Object)
	var secretKeys []string
	for path, leaf := range Flatten(o.Object) {
		other, exists := scrambled.leaves[path]
		if !reflect.DeepEqual(leaf, other) {
			m.Hide(path)
		}
		if !exists && scrambled.nodes[path] == 0 {
			secretKeys = append(secretKeys, maskedBelow(path, scrambled.nodes))
		}
	}
	if len(secretKeys) == 0 {
		return
	}
	slices.Sort(secretKeys)
	m.SecretKeys = append(m.SecretKeys, slices.Compact(secretKeys)...)
	m.PlainPaths = Paths{}
	for path := range scrambled.nodes {
		m.PlainPaths[path] = true
	}
}

// maskedBelow keeps the longest parent of a path that is among some nodes, and masks the rest.
func maskedBelow(path string, nodes map[string]int) string {
	parent := parentOf(path)
	for parent != "" && nodes[parent] == 0 {
		parent = parentOf(parent)
	}
	if parent == "" {
		return redact.Masked
	}
	return path[:len(parent)+1] + redact.Masked
}

// displayPath returns a field's path with any secret masked, and whether it contains one.
func (m Masks) displayPath(path string) (masked string, isSecret bool) {
	for _, pattern := range m.SecretKeys {
		if !m.PlainPaths[path] && redact.Matches(pattern, path) {
			return pattern, true
		}
	}
	return path, false
}

// MaskMessage masks what a message from the API server may quote of the object's secrets.
func (b Built) MaskMessage(message string) string {
	var secrets []string
	if b.MaskedName != "" {
		secrets = append(secrets, b.GetName(), b.GetNamespace())
	}
	for path, leaf := range Flatten(b.Object) {
		if _, hasSecretKey := b.displayPath(path); hasSecretKey {
			return redact.Masked
		}
		if !b.Hidden.Covers(path) && !isSecretData(b.GetKind(), path) {
			continue
		}
		text := fmt.Sprint(leaf)
		secrets = append(secrets, text)
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && isSecretData(b.GetKind(), path) {
			secrets = append(secrets, string(decoded))
		}
	}
	if len(secrets) == 0 && !b.HideOldValues {
		return message
	}
	return redact.Mask(redact.Values(message), secrets)
}

func isSecretData(kind, path string) bool {
	return kind == "Secret" && Paths{"data": true, "stringData": true}.Covers(path)
}

// ScrambledTwin returns the object as it would be if each secret had another value.
func (b Built) ScrambledTwin() *Manifest {
	if b.Twin != nil {
		return b.Twin
	}
	return &Manifest{Object: Transform(b.Object, func(path string, leaf any) any {
		if b.Hidden.Covers(path) {
			return Scramble(leaf)
		}
		return leaf
	})}
}

// Scramble returns another value of the same type and shape, in which every letter and digit differs. Whatever is
// computed from a secret then differs too. A boolean stays, because it would mostly turn whole objects on or off.
func Scramble(leaf any) any {
	switch leaf := leaf.(type) {
	case string:
		return ScrambleText(leaf)
	case int64:
		scrambled, _ := strconv.ParseInt(ScrambleText(strconv.FormatInt(leaf, 10)), 10, 64) // the largest, if it overflows
		return scrambled
	case float64:
		scrambled, _ := strconv.ParseFloat(ScrambleText(strconv.FormatFloat(leaf, 'f', -1, 64)), 64)
		return scrambled
	default:
		return leaf
	}
}

// ScrambleText is Scramble for a string.
func ScrambleText(text string) string {
	scrambled := strings.Map(func(r rune) rune {
		switch {
		case r == 'z', r == 'Z':
			return r - ('z' - 'a')
		case r == '9':
			return '1' // a leading zero would make a number octal
		case unicode.IsLetter(r), unicode.IsDigit(r):
			return r + 1
		default:
			return r
		}
	}, text)
	if scrambled == text && text != "" {
		return text + "x"
	}
	return scrambled
}
