package guard

import (
	"slices"
	"strings"
	"unicode"

	"github.com/ratelimit/ratelimit/internal/request"
)

const (
	ellipsis = "…"
	// maxShown is the most characters of one value in a label.
	maxShown = 80
)

// label names the client that has a key. A value that may be a secret is always masked. The others are
// masked less, and only in a label that is stored.
func (r *compiledRule) label(key string, stored bool) string {
	source, key, suffix := r.sourceOf(key)
	var texts []string
	for i, value := range source.ValuesOf(key) {
		switch {
		case value == "":
		case !source.Fields[i].Public:
			texts = append(texts, maskSecret(value))
		case stored:
			texts = append(texts, maskEnd(value))
		default:
			texts = append(texts, shorten(value, maxShown))
		}
	}
	if len(source.Fields) == 0 {
		return "everyone"
	}
	return strings.Map(printable, strings.Join(texts, ", ")) + suffix
}

// sourceOf undoes what identify and setKey do to a key.
func (r *compiledRule) sourceOf(key string) (source *request.Source, text, suffix string) {
	if address, ok := strings.CutPrefix(key, noKey+"@"); ok {
		return r.address, address, " (no key)"
	}
	return r.key, strings.TrimPrefix(key, noKey), ""
}

// isPublic tells whether no part of a key can be a secret.
func (r *compiledRule) isPublic(key string) bool {
	source, _, _ := r.sourceOf(key)
	return !slices.ContainsFunc(source.Fields, func(f request.Field) bool { return !f.Public })
}

// maskSecret keeps at most a fifth of a secret, and at most its last four characters.
func maskSecret(value string) string {
	if strings.HasPrefix(value, "Basic ") { // its end is that of a password
		return "Basic " + ellipsis
	}
	characters := []rune(value[max(len(value)-maxShown, 0):])
	return ellipsis + string(characters[len(characters)-min(len(characters)/5, 4):])
}

// maskEnd drops the last quarter of a value, and at least two characters.
func maskEnd(value string) string {
	characters := []rune(shorten(value, maxShown))
	return string(characters[:max(len(characters)-max((len(characters)+3)/4, 2), 0)]) + ellipsis
}

func shorten(value string, most int) string {
	for i := range value {
		if most--; most < 0 {
			return value[:i] + ellipsis
		}
	}
	return value
}

// printable replaces characters that would hide text or change its direction.
func printable(c rune) rune {
	if !unicode.IsPrint(c) {
		return unicode.ReplacementChar
	}
	return c
}
