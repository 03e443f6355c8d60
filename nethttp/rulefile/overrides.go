package rulefile

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// overrides reads the clients that have a policy of their own. parts is nil if the rule's key is not
// valid. A client's name may be a secret, so no message repeats it.
func (r *reader) overrides(rule *rule, parts []keyfuncs.Key, n *yaml.Node) {
	if n.Kind != yaml.MappingNode {
		r.errorf(n, "overrides needs a line for each client, with no dash before it, as in %q", examples["an override"])
		return
	}
	rule.Overrides = make(map[string]core.Policy)
	lines := make(map[string]int)
	own, merged := entries(n)
	for i, e := range slices.Concat(own, merged) {
		policy := r.policy(rule, e.value, "an override")
		if parts == nil {
			continue
		}
		switch key, err := clientKey(rule, parts, e.name); {
		case err != nil:
			r.errorf(e.name, "%s", oneLine(err))
		case lines[key] == 0:
			rule.Overrides[key], lines[key] = policy, e.name.Line
		case i < len(own):
			r.errorf(e.name, "this client already has an override on line %d; keep one", lines[key])
		}
	}
}

// clientKey returns the key that the named client's requests have.
func clientKey(rule *rule, parts []keyfuncs.Key, name *yaml.Node) (string, error) {
	source := request.SourceOf(rule.Key)
	if source.Parts == 0 {
		return "", errors.New("the key global has no clients to override; change the limit, or use another key")
	}
	values := strings.SplitN(name.Value, ",", source.Parts)
	for i := range values {
		values[i] = strings.TrimSpace(values[i])
	}
	wrongForm := fmt.Errorf("the client needs a value for each part of the key %v; write %d, with commas between them", rule.keyNames, source.Parts)
	if len(values) != source.Parts {
		return "", wrongForm
	}
	rest := values
	for i, key := range parts {
		part := request.SourceOf(key)
		if part.Parts == 1 {
			if err := checkValue(part, rule.keyNames[i], rest[0]); err != nil {
				return "", err
			}
		}
		rest = rest[part.Parts:]
	}
	key, err := source.FromValues(values)
	if key == "" && err == nil {
		err = wrongForm
	}
	return key, err
}

// checkValue finds a value that the key accepts, but that would not cover the clients that it seems to name.
func checkValue(part *request.Source, keyName, value string) error {
	key, err := part.FromValues([]string{value})
	method, _, _ := strings.Cut(value, " /")
	switch {
	case part.MayDiffer != nil && part.MayDiffer([]string{value}):
		return fmt.Errorf(`the key %s is a function, which may write this client in another form; write an IPv6 client like "2001:db8::/64" `+
			"and a host in lower case, with no port", keyName)
	case part.Client != nil && err != nil:
		return errors.New(`the client is not an address; write one like "203.0.113.9"`)
	case part.Client != nil && strings.Contains(value, "/"):
		if given, err := netip.ParsePrefix(value); err != nil || (!given.IsSingleIP() && given.Masked().String() != key) {
			return errors.New("an override is for one client, not a network; write one address, or an IPv6 /64")
		}
	case keyName == "route" && value != "unmatched" && (method == value || !slices.Contains(methods, method)):
		return errors.New(`a route is a method in capitals and the router's pattern; write one like "GET /users/{id}"`)
	case keyName == "method" && key == "OTHER" && value != key:
		return errors.New(`the client is not a standard method in capitals; write one like "POST"`)
	}
	return nil
}
