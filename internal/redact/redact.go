// Package redact makes text that other programs wrote fit to be shown.
package redact

import (
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Masked stands in place of a secret.
const Masked = "[secret]"

const (
	// A secret shorter than this is masked only where it is a whole word. Masking it inside ordinary
	// words would mangle them, and give the secret away by doing so.
	shortest = 4
	// A run of this many characters from a secret is masked too, since on its way through YAML a
	// secret can lose its line breaks, its spaces or its end.
	telling = 8
)

// Mask replaces each secret and each telling part of one, also where it is quoted or in base64.
func Mask(text string, secrets []string) string {
	parts := map[string]bool{}
	var short []string
	for _, secret := range secrets {
		if len(secret) < shortest {
			short = append(short, strings.TrimSpace(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
			continue
		}
		quoted := strconv.Quote(secret)
		for _, form := range []string{
			secret, quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(secret)),
			strings.ReplaceAll(secret, "\n", ""), strings.Join(strings.Fields(secret), " "),
		} {
			size := min(len(form), telling)
			for i := range len(form) - size + 1 {
				parts[form[i:i+size]] = true
			}
		}
	}

	var masked strings.Builder
	hiddenUntil := -1
	for i := range len(text) {
		wasHidden := i <= hiddenUntil
		for size := shortest; size <= telling && i+size <= len(text); size++ {
			if parts[text[i:i+size]] {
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
		rest, size := text[i:], 1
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

// Values masks the values that Kubernetes and YAML parsers quote in their errors. One of them may be
// a secret that has since been changed, and that nobody can name any more.
func Values(text string) string { return quotedValue.ReplaceAllString(text, "${1}"+Masked) }

// Printable keeps what a file, Git or a server said from steering the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, text)
}
