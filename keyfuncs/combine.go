package keyfuncs

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/ratelimit/ratelimit/internal/request"
)

// Join counts by several keys together, such as a client on one route. Different lists of parts never
// make the same key. If any part is empty, so is the whole.
func Join(keys ...Key) Key {
	return combine("Join", keys, splitJoin, func(in parts) (string, error) {
		joined := make([]byte, 0, 128)
		for i := range in.sources {
			text, err := in.text(i)
			if text == "" || err != nil {
				return "", err
			}
			joined = append(append(strconv.AppendInt(joined, int64(len(text)), 10), ':'), text...)
		}
		return string(joined), nil
	})
}

// FirstOf counts by the first of the keys that is not empty, such as the user or else the address. A
// value from one of them never shares a count with the same text from another.
func FirstOf(keys ...Key) Key {
	return combine("FirstOf", keys, splitFirstOf, func(in parts) (string, error) {
		for i := range in.sources {
			if text, err := in.text(i); err != nil {
				return "", err
			} else if text != "" {
				return strconv.Itoa(i) + "=" + text, nil
			}
		}
		return "", nil
	})
}

// splitJoin returns the text of each of the n keys in a key that Join has made.
func splitJoin(key string, n int) []string {
	texts := make([]string, n)
	for i := range texts {
		digits, rest, _ := strings.Cut(key, ":")
		if length, err := strconv.Atoi(digits); err == nil && length >= 0 && length <= len(rest) {
			texts[i], key = rest[:length], rest[length:]
		}
	}
	return texts
}

// splitFirstOf does the same for FirstOf, where all but one of the texts are empty.
func splitFirstOf(key string, n int) []string {
	texts := make([]string, n)
	digits, text, _ := strings.Cut(key, "=")
	if i, err := strconv.Atoi(digits); err == nil && i >= 0 && i < n {
		texts[i] = text
	}
	return texts
}

// parts gives the texts of a combined key's parts: from a request or, without one, from typed values.
type parts struct {
	sources   []*request.Source
	request   *http.Request
	framework request.Framework
	values    []string
}

func (p parts) text(i int) (string, error) {
	if p.request != nil {
		return p.sources[i].Read(p.request, p.framework)
	}
	return p.sources[i].FromValues(p.valuesOf(i))
}

func (p parts) valuesOf(i int) []string {
	for _, earlier := range p.sources[:i] {
		p.values = p.values[earlier.Parts:]
	}
	return p.values[:p.sources[i].Parts]
}

func (p parts) mayDiffer() bool {
	for i, source := range p.sources {
		if source.MayDiffer != nil && source.MayDiffer(p.valuesOf(i)) {
			return true
		}
	}
	return false
}

func combine(caller string, keys []Key, split func(string, int) []string, merge func(parts) (string, error)) Key {
	if len(keys) == 0 {
		panic(fmt.Sprintf("ratelimit: keyfuncs.%s has no keys; give it some, or use keyfuncs.Global()", caller))
	}
	whole, sources := &request.Source{HasNormalForm: true}, make([]*request.Source, len(keys))
	for i, key := range keys {
		if sources[i] = request.SourceOf(key); sources[i] == nil {
			panic(fmt.Sprintf("ratelimit: key %d of keyfuncs.%s is nil; use one such as keyfuncs.IP()", i+1, caller))
		}
		whole.Parts += sources[i].Parts
		whole.Fields = append(whole.Fields, sources[i].Fields...)
		whole.Needs |= sources[i].Needs
		whole.IP = cmp.Or(whole.IP, sources[i].IP)
	}
	whole.Read = func(r *http.Request, f request.Framework) (string, error) {
		return merge(parts{sources: sources, request: r, framework: f})
	}
	whole.FromValues = func(values []string) (string, error) { return merge(parts{sources: sources, values: values}) }
	whole.MayDiffer = func(values []string) bool { return parts{sources: sources, values: values}.mayDiffer() }
	whole.Split = func(key string) (values []string) {
		for i, text := range split(key, len(sources)) {
			values = append(values, sources[i].ValuesOf(text)...)
		}
		return values
	}
	return whole
}
