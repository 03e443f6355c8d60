package rulefile

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ratelimit/ratelimit/internal/network"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// builtInKeys are the keys that take no argument, apart from "ip", which depends on the file.
var builtInKeys = Keys{"route": keyfuncs.Route(), "method": keyfuncs.Method(), "host": keyfuncs.Host(), "global": keyfuncs.Global()}

// byFoldedName returns the app's keys under their names in lower case, since a file may use any case.
func (k Keys) byFoldedName() (Keys, error) {
	folded := make(Keys)
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(k)) {
		lower := strings.ToLower(strings.TrimSpace(name))
		switch {
		case request.SourceOf(k[name]) == nil:
			errs = append(errs, fmt.Errorf("rulefile.Keys[%q] is nil; use a key such as keyfuncs.User(%[1]q)", name))
		case lower == "ip" || builtInKeys[lower] != nil || folded[lower] != nil:
			errs = append(errs, fmt.Errorf("the name %q in rulefile.Keys is already in use, in this case or another; choose a different one", name))
		case lower == "" || strings.Contains(lower, ":"):
			errs = append(errs, fmt.Errorf(`the name %q in rulefile.Keys is empty or has a colon; use one such as "account"`, name))
		}
		folded[lower] = k[name]
	}
	return folded, errors.Join(errs...)
}

// key sets the rule's key and returns its parts, or nil after an error.
func (r *reader) key(rule *rule, n *yaml.Node) (parts []keyfuncs.Key) {
	for _, item := range r.nonEmpty(n, "key") {
		part, name := r.keyPart(item)
		parts, rule.keyNames = append(parts, part), append(rule.keyNames, name)
	}
	switch {
	case parts == nil || slices.ContainsFunc(parts, func(part keyfuncs.Key) bool { return part == nil }):
		return nil
	case len(parts) == 1:
		rule.Key = parts[0]
	default:
		rule.Key = keyfuncs.Join(parts...)
	}
	return parts
}

// keyPart returns a key and its name in a normal form, or a nil key after an error.
func (r *reader) keyPart(n *yaml.Node) (keyfuncs.Key, string) {
	if n.Kind == yaml.MappingNode && len(n.Content) == 2 { // YAML reads [header: X-Api-Key] as a mapping
		n = &yaml.Node{Kind: yaml.ScalarNode, Line: n.Line, Value: resolve(n.Content[0]).Value + ":" + resolve(n.Content[1]).Value}
	}
	text, ok := r.text(n, "key")
	if !ok {
		return nil, ""
	}
	kind, name, hasName := strings.Cut(text, ":")
	kind, name = strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(name)
	switch {
	case kind == "ip" && !hasName:
		return r.ip, kind
	case builtInKeys[kind] != nil && !hasName:
		return builtInKeys[kind], kind
	case r.keys[kind] != nil && !hasName:
		return r.keys[kind], kind
	case kind == "header" && strings.EqualFold(name, "Host"):
		return builtInKeys["host"], "host"
	case kind == "header" && isToken(name):
		return keyfuncs.Header(name), "header:" + http.CanonicalHeaderKey(name)
	case kind == "cookie" && isToken(name):
		return keyfuncs.Cookie(name), "cookie:" + name
	case kind == "query" && name != "" && !strings.ContainsAny(name, " ,=&?"):
		return keyfuncs.Query(name), "query:" + name
	}
	known := append([]string{"ip", "route", "method", "host", "global", "header:NAME", "query:NAME", "cookie:NAME"}, slices.Sorted(maps.Keys(r.keys))...)
	r.errorf(n, "%.40q is not a key; use one of %s, a list of them such as [ip, route], or add it to rulefile.Keys", text, strings.Join(known, ", "))
	return nil, ""
}

// proxies returns the file's "ip" key. n is nil, a list of networks, or the longer form.
func (r *reader) proxies(n *yaml.Node) keyfuncs.Key {
	fields := map[string]*yaml.Node{"networks": n}
	if n != nil && n.Kind == yaml.MappingNode {
		fields = r.fields(n, "proxies", "networks", "header", "hops")
	}
	var options []keyfuncs.IPOption
	networks := listOrEmpty(fields["networks"])
	for _, item := range networks {
		text, ok := r.text(item, "proxies")
		if set, err := network.Parse([]string{text}); err != nil {
			r.errorf(item, "%s", oneLine(err))
		} else if !set.IsEmpty() {
			options = append(options, keyfuncs.TrustProxies(text))
		} else if ok {
			r.errorf(item, "%.40q names no network; write it like %q", text, examples["proxies"])
		}
	}
	if n := fields["hops"]; n != nil {
		options = append(options, keyfuncs.TrustHops(max(r.positive(n, "hops"), 1)))
	}
	if n := fields["header"]; n != nil {
		if len(networks) == 0 && fields["hops"] == nil {
			r.errorf(n, `any client could send this header; add your proxies' addresses, as in "networks: [10.0.0.0/8]", or their number, as in "hops: 1"`)
		}
		if name := r.token(n, "header"); name != "" && options != nil {
			options = append(options, keyfuncs.ProxyHeader(name))
		}
	}
	return keyfuncs.IP(options...)
}
