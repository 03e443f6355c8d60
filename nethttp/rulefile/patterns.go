package rulefile

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/nethttp/internal/match"
)

// maxPatterns is the most entries under match and skip in one file. A request may be compared with each.
const maxPatterns = 1000

// methods are those of HTTP and WebDAV. Any other word is more likely a typing error than a method.
var methods = []string{
	"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY",
	"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH",
}

// A pattern picks requests by method, by path, or by both.
type pattern struct {
	methods     []string
	path        string
	matchesPath func(*http.Request) bool
}

type patterns []pattern

func (r *reader) patternList(list []*yaml.Node, field string) (read patterns) {
	for _, n := range list {
		if r.patterns++; r.patterns > maxPatterns {
			r.errorf(n, "from here on there are more than %d entries under match and skip; use fewer, with paths that end in a slash", maxPatterns)
			break
		}
		if text, ok := r.text(n, field); ok {
			if p, err := parsePattern(text); err != nil {
				r.errorf(n, "%s", err)
			} else {
				read = append(read, p)
			}
		}
	}
	return read
}

var (
	methodSeparators = regexp.MustCompile(`[\s\pZ,|]+`)
	severalPaths     = regexp.MustCompile(`[\s\pZ]|[,;|](/|$)`)
	// notPlain finds what routers read as a parameter or a wildcard, and what a URL has after its path.
	notPlain = regexp.MustCompile(`[*{?#<]|/:|\$$`)
)

func parsePattern(text string) (p pattern, err error) {
	words := text
	if slash := strings.IndexByte(text, '/'); slash >= 0 {
		words, p.path = text[:slash], text[slash:]
	}
	for _, word := range methodSeparators.Split(strings.ToUpper(words), -1) {
		switch {
		case word == "" || slices.Contains(p.methods, word):
		case slices.Contains(methods, word):
			p.methods = append(p.methods, word)
		default:
			return p, fmt.Errorf(`%.60q does not begin with a method or a slash; write it like "/login", "POST /login" or "GET"`, text)
		}
	}
	switch {
	case p.path == "" && p.methods == nil:
		return p, fmt.Errorf(`%.60q has no method and no path; write it like "/login", "POST /login" or "GET"`, text)
	case p.path == "":
		return p, nil
	case severalPaths.MatchString(p.path):
		return p, fmt.Errorf(`%.60q has more after its path; write several as a list, like [/login, POST /reset], and a space as %%20`, text)
	}
	decoded, err := url.PathUnescape(p.path)
	if err != nil || notPlain.MatchString(p.path) {
		return p, fmt.Errorf(`%.60q is not a plain path; write one like "/login", or "/users/" for all below it`, p.path)
	}
	p.path = decoded
	p.matchesPath, err = match.Paths(p.path)
	return p, err
}

// matches is for both a rule and a skip. Where a request is in doubt, the guard applies the rule and not the skip.
func (list patterns) matches(r *http.Request) bool {
	for i := range list {
		p := &list[i]
		asWritten := p.hasMethod(cmp.Or(r.Method, http.MethodGet))
		// Later middleware could give the request another method, for which the answer is the opposite.
		doubtful := slices.ContainsFunc(otherMethods(r), func(method string) bool { return p.hasMethod(strings.ToUpper(method)) != asWritten })
		if !asWritten && !doubtful {
			continue
		}
		if (p.path == "" || p.matchesPath(r)) && asWritten != (doubtful && request.InDoubt(r)) {
			return true
		}
	}
	return false
}

// hasMethod counts HEAD as GET, since routers give it to the handler of GET.
func (p *pattern) hasMethod(method string) bool {
	return p.methods == nil || slices.Contains(p.methods, method) || (method == http.MethodHead && slices.Contains(p.methods, http.MethodGet))
}

// otherMethods returns the methods that the request may be routed by, apart from its own as it is written.
func otherMethods(r *http.Request) (others []string) {
	if upper := strings.ToUpper(r.Method); upper != r.Method {
		others = append(others, upper)
	}
	if r.Method != http.MethodPost {
		return others
	}
	if r.URL.RawQuery != "" {
		others = r.URL.Query()["_method"]
	}
	return slices.Concat(others, r.Header["X-Http-Method-Override"], r.Header["X-Http-Method"], r.Header["X-Method-Override"])
}

// overlaps tells whether an ordinary request can match both lists. An empty list matches every request.
func (list patterns) overlaps(other patterns) bool {
	for _, a := range list {
		for _, b := range other {
			sameMethod := slices.ContainsFunc(methods, func(method string) bool { return a.hasMethod(method) && b.hasMethod(method) })
			if sameMethod && (a.coversPath(b.path) || b.coversPath(a.path)) {
				return true
			}
		}
	}
	return list == nil || other == nil
}

// coversPath ignores case and a final slash, as a rule does.
func (p *pattern) coversPath(path string) bool {
	own, path := strings.ToLower(p.path), strings.ToLower(path)
	isTree := own != "/" && strings.HasSuffix(own, "/")
	return own == "" || own == path || (isTree && strings.HasPrefix(path+"/", own))
}

func (list patterns) String() string {
	texts := make([]string, len(list))
	for i, p := range list {
		texts[i] = strings.TrimSpace(strings.Join(p.methods, "|") + " " + p.path)
	}
	return strings.Join(texts, ", ")
}
