// Package script is the Lua that decides on Redis, and the encoding of its input and its reply.
package script

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"strings"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core/backend"
)

//go:embed lua
var files embed.FS

// A Source is a script's text and the name under which Redis caches it.
type Source struct{ Text, SHA string }

// uses is a set of algorithms, with bit 0 for bans. Lua builds every function of a script on each run,
// so a batch gets a script of only the parts that it uses.
type uses uint8

const (
	usesBan     uses = 1
	usesFixed   uses = 1 << backend.FixedWindow
	usesWindow  uses = 1 << backend.SlidingWindow
	usesLog     uses = 1 << backend.SlidingLog
	usesBucket  uses = 1 << backend.Bucket
	usesWarming uses = 1 << backend.WarmingBucket
	usesSlots   uses = 1 << backend.Concurrency

	usesAny     = usesSlots<<1 - 1
	usesStrings = usesAny &^ (usesLog | usesSlots)
)

var parts = []struct {
	name     string
	neededBy uses
}{
	{"prelude", usesAny},
	{"pair", usesFixed | usesBan},
	{"sorted", usesLog | usesSlots},
	{"sliding", usesWindow | usesLog},
	{"fixed", usesFixed},
	{"window", usesWindow},
	{"log", usesLog},
	{"bucket", usesBucket},
	{"warming", usesWarming},
	{"slots", usesSlots},
	{"ban", usesBan},
	{"main", usesAny},
}

// algorithmNames are the fields of the Lua table of algorithms.
var algorithmNames = [...]string{
	backend.FixedWindow:   "fixed",
	backend.SlidingWindow: "window",
	backend.SlidingLog:    "log",
	backend.Bucket:        "bucket",
	backend.WarmingBucket: "warming",
	backend.Concurrency:   "slots",
}

var sources [usesAny + 1]atomic.Pointer[Source]

func (u uses) source() *Source {
	if s := sources[u].Load(); s != nil {
		return s
	}
	var text strings.Builder
	for _, part := range parts {
		if u&part.neededBy != 0 {
			lua, _ := files.ReadFile("lua/" + part.name + ".lua") // embedded, so it is there
			text.Write(lua)
		}
	}
	sum := sha1.Sum([]byte(text.String()))
	s := &Source{text.String(), hex.EncodeToString(sum[:])}
	sources[u].Store(s)
	return s
}
