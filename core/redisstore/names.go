package redisstore

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strings"

	"github.com/ratelimit/ratelimit/core/backend"
)

// The names of keys are a stored format, which docs/redis.md describes:
//
//	prefix:v1:name:rule:{hash}:limit
//
// The hash of the user's key is the hash tag, so all rules on one key are in one slot.
const (
	formatVersion = ":v1:"
	hashBytes     = 16
	tagLength     = 24 // the hash in base 64, and its braces
)

func (s *Store) names(names []string, checks []backend.Check) []string {
	var sum [sha256.Size]byte
	for i := range checks {
		c := &checks[i]
		if i == 0 || c.Key != checks[i-1].Key {
			sum = sha256.Sum256(append(make([]byte, 0, 128), c.Key...))
		}
		name := append(append(make([]byte, 0, 128), s.prefix...), formatVersion...)
		name = append(append(name, url.QueryEscape(c.Scope.Name())...), ':')
		name = append(append(name, url.QueryEscape(c.Scope.Rule())...), ":{"...)
		name = append(base64.RawURLEncoding.AppendEncode(name, sum[:hashBytes]), "}:"...)
		names = append(names, string(append(name, c.Limit.ID...)))
	}
	return names
}

func tagOf(name string) string { return name[strings.IndexByte(name, '{'):][:tagLength] }

// stemOf returns the part of a name before its hash tag.
func stemOf(name string) string { return name[:strings.IndexByte(name, '{')] }

// probeKey returns a key that is on the same node as name and matches the same ACL patterns.
func probeKey(name string) string { return stemOf(name) + tagOf(name) + ":probe" }
