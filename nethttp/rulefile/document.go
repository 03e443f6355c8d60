package rulefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	// maxBytes limits the file, both as it is written and with its aliases expanded.
	maxBytes = 1 << 20
	maxDepth = 16
)

var (
	syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	jsonString  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// document returns the top node of the file, or reports why there is none and returns nil.
func (r *reader) document(data []byte) *yaml.Node {
	if len(data) > maxBytes {
		r.errorAt(0, "the file is larger than 1 MiB; for many clients with limits of their own, use a rule with PolicyFor")
		return nil
	}
	data = withYAMLEscapes(data)
	var top *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && top == nil:
			r.errorAt(0, `the file is empty; write "rules:" and at least one rule`)
			return nil
		case errors.Is(err, io.EOF):
			if size := 0; !r.withinLimits(top, 1, &size) {
				return nil
			}
			return top
		case err != nil:
			r.reportSyntax(data, err)
			return nil
		case isNull(document.Content[0]):
		case top != nil:
			r.errorf(&document, `a second document begins here; remove the "---", and keep one list of rules`)
			return nil
		default:
			top = document.Content[0]
		}
	}
}

// withYAMLEscapes rewrites the strings of a JSON file, since the YAML library lacks two of JSON's
// escapes: "\/" and surrogate pairs. Every line keeps its number.
func withYAMLEscapes(data []byte) []byte {
	text := bytes.TrimPrefix(data, []byte("\ufeff"))
	if !json.Valid(text) {
		return data
	}
	return jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
		var s string
		_ = json.Unmarshal(quoted, &s) // it is valid
		return strconv.AppendQuote(nil, s)
	})
}

func (r *reader) reportSyntax(data []byte, err error) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	if line == 0 {
		line = lineOf(data, err)
	}
	r.errorAt(line, "the YAML is not valid, here or a little below (%s); use UTF-8, indent with spaces, close each bracket and quote, "+
		`and put quotes around a value that has ": " in it or begins with "*"`, parts[2])
}

// lineOf finds the line of an error for which the library gives none: the last line of the shortest
// beginning of the file that is not UTF-8 or has the same error.
func lineOf(data []byte, err error) int {
	lines := slices.Collect(bytes.Lines(data))
	return 1 + sort.Search(len(lines)-1, func(last int) bool {
		beginning := slices.Concat(lines[:last+1]...)
		return !utf8.Valid(beginning) || fmt.Sprint(yaml.Unmarshal(beginning, new(yaml.Node))) == err.Error()
	})
}

// withinLimits adds a node to size, following aliases. It stops at the first limit that is passed, so
// its work is limited too.
func (r *reader) withinLimits(n *yaml.Node, depth int, size *int) bool {
	target := resolve(n)
	*size += len(target.Value) + 1
	switch {
	case depth > maxDepth:
		r.errorf(n, "values are nested more than %d deep; remove the extra levels, or the alias that refers to itself", maxDepth)
	case *size > maxBytes:
		r.errorf(n, "with its aliases expanded, the file is larger than 1 MiB; use fewer aliases")
	case target.Style&yaml.TaggedStyle != 0 && target.Tag != "!!str":
		r.errorf(n, "the tag %s has no meaning here; remove it", target.Tag)
	default:
		for _, child := range target.Content {
			if !r.withinLimits(child, depth+1, size) {
				return false
			}
		}
		return true
	}
	return false
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
