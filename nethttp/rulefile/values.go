package rulefile

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These read YAML's kinds of value. Each reports what is wrong, with an example of the right form.

// An entry is a name and its value in a mapping.
type entry struct{ name, value *yaml.Node }

// entries returns a mapping's own entries, and those that it takes from others with "<<".
func entries(mapping *yaml.Node) (own, merged []entry) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		e := entry{resolve(pair[0]), resolve(pair[1])}
		sources := items(e.value)
		if e.name.ShortTag() != "!!merge" || slices.ContainsFunc(sources, func(n *yaml.Node) bool { return n.Kind != yaml.MappingNode }) {
			own = append(own, e)
			continue
		}
		for _, source := range sources {
			first, rest := entries(source)
			merged = append(append(merged, first...), rest...)
		}
	}
	return own, merged
}

// items returns the items of a list. Any other value is a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	list := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		list[i] = resolve(item)
	}
	return list
}

// listOrEmpty is items for a field that may be left with no value.
func listOrEmpty(n *yaml.Node) []*yaml.Node {
	if n == nil || isNull(n) {
		return nil
	}
	return items(n)
}

// nonEmpty is items for a field that would be ambiguous with none.
func (r *reader) nonEmpty(n *yaml.Node, field string) []*yaml.Node {
	list := items(n)
	if len(list) == 0 {
		r.errorf(n, "%s is an empty list; give it a value, as in %q", field, examples[field])
	}
	return list
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// fold makes "dry-run", "dry_run" and "DryRun" the same name.
func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// fields returns the values of a mapping by name. It returns nil if n is not a mapping.
func (r *reader) fields(n *yaml.Node, of string, known ...string) map[string]*yaml.Node {
	list := strings.Join(known, ", ")
	if n.Kind != yaml.MappingNode {
		r.errorf(n, `%s needs fields, each written as "field: value"; they are %s`, of, list)
		return nil
	}
	values := make(map[string]*yaml.Node)
	own, merged := entries(n)
	for i, e := range slices.Concat(own, merged) {
		k := slices.IndexFunc(known, func(name string) bool { return fold(name) == fold(e.name.Value) })
		switch {
		case k < 0:
			r.errorf(e.name, "%.40q is not a field of %s; check its spelling and indentation against these: %s", e.name.Value, of, list)
		case values[known[k]] == nil:
			values[known[k]] = e.value
		case i < len(own):
			r.errorf(e.name, "%s is given twice in %s; keep one", known[k], of)
		}
	}
	return values
}

var examples = map[string]string{
	"name":          "name: login",
	"match":         "match: POST /login",
	"key":           "key: ip",
	"limit":         "limit: 100/minute",
	"an override":   "acme: 500/minute",
	"counts":        "counts: [401, 5xx]",
	"cost":          "cost: 5",
	"dry-run":       "dry-run: true",
	"header-suffix": "header-suffix: Tokens",
	"skip":          "skip: [/healthz, /static/]",
	"proxies":       "proxies: [10.0.0.0/8]",
	"header":        "header: CF-Connecting-IP",
	"hops":          "hops: 1",
}

// text returns a value that is neither empty, a list nor a mapping.
func (r *reader) text(n *yaml.Node, field string) (text string, ok bool) {
	switch text = strings.TrimSpace(n.Value); {
	case n.Kind != yaml.ScalarNode:
		r.errorf(n, "%s has a list or fields in place of a value; write it like %q", field, examples[field])
	case isNull(n) || text == "":
		r.errorf(n, "%s has no value; write it like %q", field, examples[field])
	default:
		return text, true
	}
	return "", false
}

// positive returns a whole number above 0, or 0 after an error.
func (r *reader) positive(n *yaml.Node, field string) int {
	text, ok := r.text(n, field)
	number, err := strconv.Atoi(text)
	if ok && (err != nil || number < 1) {
		r.errorf(n, "%s is %.40q; write a whole number of 1 or more, in digits only, as in %q", field, text, examples[field])
		return 0
	}
	return number
}

func (r *reader) boolean(n *yaml.Node, field string) bool {
	text, ok := r.text(n, field)
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		if ok {
			r.errorf(n, "%s is %.40q; write true or false", field, text)
		}
	}
	return false
}

// token returns text that can be the name of a header, or "" after an error.
func (r *reader) token(n *yaml.Node, field string) string {
	text, ok := r.text(n, field)
	if ok && !isToken(strings.TrimLeft(text, "-")) {
		r.errorf(n, "%s is %.40q; use letters, digits and dashes, as in %q", field, text, examples[field])
		return ""
	}
	return text
}

// isToken tells whether text is valid as the name of a cookie or a header, which have the same grammar.
func isToken(text string) bool { return (&http.Cookie{Name: text}).Valid() == nil }
