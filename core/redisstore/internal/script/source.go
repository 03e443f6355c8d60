// Package script is the Lua that decides on Redis, and the encoding of its input and its reply.
package script

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"
	"math/bits"
	"strings"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core/backend"
)

//go:embed lua
var files embed.FS

// A Source is a script's text, and the name under which Redis caches it.
type Source struct{ Text, SHA string }

// features is what a batch needs from its script: one bit for each algorithm, and the others below. Lua
// creates every function of a script on each run, so a script has only the files that its batch needs.
type features uint16

const (
	withBan features = 1

	withGrid   features = 1 << len(algorithms)
	withMerged          = withGrid << 1
	withSettle          = withGrid << 2
	// singleLimit tells that single.lua decides the batch, in place of batch.lua.
	singleLimit = withGrid << 3
)

// algorithms gives each algorithm's name in the Lua table, the files that decide, and the files that settle.
var algorithms = [...]struct {
	name           string
	decide, settle []string
}{
	backend.FixedWindow:   {"fixed", []string{"pair", "fixed"}, []string{"fixed_settle"}},
	backend.SlidingWindow: {"window", []string{"window", "sliding"}, []string{"window_settle", "sliding_settle"}},
	backend.SlidingLog:    {"log", []string{"sorted", "log", "sliding"}, []string{"log_settle", "sliding_settle"}},
	backend.Bucket:        {"bucket", []string{"bucket"}, []string{"bucket_settle"}},
	backend.WarmingBucket: {"warming", []string{"warming"}, []string{"warming_settle"}},
	backend.Concurrency:   {"permits", []string{"sorted", "permits"}, []string{"permits_settle"}},
}

var sources [singleLimit << 1]atomic.Pointer[Source]

func (f features) source() *Source {
	if s := sources[f].Load(); s != nil {
		return s
	}
	text := f.join()
	sum := sha1.Sum([]byte(text))
	sources[f].CompareAndSwap(nil, &Source{text, hex.EncodeToString(sum[:])})
	return sources[f].Load()
}

func (f features) join() string {
	text := lua("prelude")
	if f&withGrid != 0 {
		text += lua("grid")
	}
	text += lua("state")
	if f&withMerged != 0 {
		text += lua("merged")
	}
	if f&singleLimit != 0 { // it has one algorithm, and no ban
		return text + lua(algorithms[bits.TrailingZeros16(uint16(f))].decide...) + lua("single")
	}
	text += "local algorithms = {}\n"
	if f&withBan != 0 {
		text += "do\n" + lua("pair", "ban") + "end\n"
	}
	for bit, algorithm := range algorithms {
		if algorithm.name == "" || f&(1<<bit) == 0 {
			continue
		}
		functions, settle := lua(algorithm.decide...), "nil"
		if f&withSettle != 0 {
			functions, settle = functions+lua(algorithm.settle...), "settle"
		}
		text += fmt.Sprintf("do\n%salgorithms.%s = { load = load, decide = decide, save = save, settle = %s }\nend\n", functions, algorithm.name, settle)
	}
	return text + lua("batch")
}

func lua(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		file, _ := files.ReadFile("lua/" + name + ".lua") // embedded, so it is there
		text.Write(file)
	}
	return text.String()
}
