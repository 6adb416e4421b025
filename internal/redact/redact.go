// Package redact removes secrets and control characters from other programs' output before it is shown.
package redact

import (
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Masked is the text that replaces a secret.
const Masked = "[secret]"

const (
	// A secret shorter than minSecretLength is masked only where it is a whole word. Masking it inside
	// ordinary words would garble them, and the gaps would reveal the secret.
	minSecretLength = 4
	// Any fragmentLength consecutive characters of a secret are masked too, because YAML processing can
	// remove a secret's line breaks or spaces, or truncate it.
	fragmentLength = 8
)

// Mask replaces each secret, and each recognisable fragment of one, with Masked. It also finds the quoted and
// base64 forms.
func Mask(text string, secrets []string) string {
	fragments := map[string]bool{}
	var short []string
	for _, secret := range secrets {
		if len(secret) < minSecretLength {
			short = append(short, strings.TrimSpace(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
			continue
		}
		quoted := strconv.Quote(secret)
		for _, form := range []string{
			secret, quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(secret)),
			strings.ReplaceAll(secret, "\n", ""), strings.Join(strings.Fields(secret), " "),
		} {
			size := min(len(form), fragmentLength)
			for i := range len(form) - size + 1 {
				fragments[form[i:i+size]] = true
			}
		}
	}

	var masked strings.Builder
	hiddenUntil := -1
	for i := range len(text) {
		wasHidden := i <= hiddenUntil
		for size := minSecretLength; size <= fragmentLength && i+size <= len(text); size++ {
			if fragments[text[i:i+size]] {
				hiddenUntil = max(hiddenUntil, i+size)
			}
		}
		if i >= hiddenUntil {
			masked.WriteByte(text[i])
		} else if !wasHidden {
			masked.WriteString(Masked)
		}
	}
	text = strings.ToValidUTF8(masked.String(), "")
	for _, word := range short {
		text = maskWord(text, word)
	}
	return text
}

// maskWord masks a word wherever no letter or digit adjoins it.
func maskWord(text, word string) string {
	if word == "" {
		return text
	}
	isInWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	var masked strings.Builder
	for i := 0; i < len(text); {
		rest := text[i:]
		size := 1
		before, _ := utf8.DecodeLastRuneInString(text[:i])
		after, _ := utf8.DecodeRuneInString(strings.TrimPrefix(rest, word))
		switch {
		case strings.HasPrefix(rest, Masked):
			size = len(Masked)
			masked.WriteString(Masked)
		case strings.HasPrefix(rest, word) && !isInWord(before) && !isInWord(after):
			size = len(word)
			masked.WriteString(Masked)
		default:
			masked.WriteByte(text[i])
		}
		i += size
	}
	return masked.String()
}

var quotedValue = regexp.MustCompile(`(?i)(value: |got |unmarshal !!\w+ )("(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|&?[\w.]*\{[^}]*\}|\d+)`)

// Values masks the values that Kubernetes and YAML parsers quote in their errors. Such a value may be a secret
// that has since been rotated, which Mask would no longer know.
func Values(text string) string { return quotedValue.ReplaceAllString(text, "${1}"+Masked) }

// Printable replaces control characters other than newlines with spaces, so that text from a file, Git or a server
// can neither send escape sequences to the terminal nor reverse the direction of a line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, text)
}

// PrintableLine is Printable with newlines replaced as well, so that text from a manifest or a server cannot pass for other lines
// of a plan. Unlike Line, it keeps indentation and cuts nothing.
func PrintableLine(text string) string { return strings.ReplaceAll(Printable(text), "\n", " ") }
