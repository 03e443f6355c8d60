// Package script is the Lua that decides on Redis, and the encoding of its input and its reply.
package script

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"
	"math/bits"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core/backend"
)

//go:embed lua
var files embed.FS

// A Source is a script's text and the name under which Redis caches it.
type Source struct{ Text, SHA string }

// uses is what a batch needs of a script: a bit for each algorithm, and the others below. Lua builds every
// function of a script on each run, so a batch gets a script of only the parts that it uses.
type uses uint16

const (
	usesBan uses = 1

	usesGrid  uses = 1 << len(algorithms)
	usesCrowd      = usesGrid << 1
	// usesRow tells that row.lua decides the batch, in place of batch.lua.
	usesRow = usesCrowd << 1

	usesStrings = usesBan | 1<<backend.FixedWindow | 1<<backend.SlidingWindow | 1<<backend.Bucket | 1<<backend.WarmingBucket
)

// algorithms lists, by its bit, each algorithm's field in the Lua table of them, and its files.
var algorithms = [...]struct {
	name  string
	files []string
}{
	0:                     {"ban", []string{"pair", "ban"}},
	backend.FixedWindow:   {"fixed", []string{"pair", "fixed"}},
	backend.SlidingWindow: {"window", []string{"window", "sliding"}},
	backend.SlidingLog:    {"log", []string{"sorted", "log", "sliding"}},
	backend.Bucket:        {"bucket", []string{"bucket"}},
	backend.WarmingBucket: {"warming", []string{"warming"}},
	backend.Concurrency:   {"slots", []string{"sorted", "slots"}},
}

var sources [usesRow << 1]atomic.Pointer[Source]

func (u uses) source() *Source {
	if s := sources[u].Load(); s != nil {
		return s
	}
	text := inlineConstants(u.compose())
	sum := sha1.Sum([]byte(text))
	s := &Source{text, hex.EncodeToString(sum[:])}
	sources[u].Store(s)
	return s
}

func (u uses) compose() string {
	text := lua("prelude") + fmt.Sprintf("local READS_STRINGS = %t\n", u&usesStrings != 0)
	if u&usesGrid != 0 {
		text += lua("grid")
	}
	text += lua("state")
	if u&usesCrowd != 0 {
		text += lua("crowd")
	}
	if u&usesRow != 0 { // it has one algorithm, and no ban
		for _, file := range algorithms[bits.TrailingZeros16(uint16(u))].files {
			needed, _, _ := strings.Cut(lua(file), "-- A row needs nothing below.")
			text += needed
		}
		return text + lua("row")
	}
	text += "local algorithms = {}\n"
	for bit, algorithm := range algorithms {
		if u&(1<<bit) != 0 {
			text += fmt.Sprintf("do\n%salgorithms.%s = algorithm\nend\n", lua(algorithm.files...), algorithm.name)
		}
	}
	return text + lua("batch")
}

func lua(names ...string) (text string) {
	for _, name := range names {
		file, _ := files.ReadFile("lua/" + name + ".lua") // embedded, so it is there
		text += string(file)
	}
	return text
}

var constant = regexp.MustCompile(`(?m)^local ([A-Z_]+) = (.+?)\r?$`)

// inlineConstants writes the value of each local that is named in capitals where it is used. Lua 5.1 has
// no constants, and would allocate a cell for each on every run.
func inlineConstants(text string) string {
	definitions := constant.FindAllStringSubmatch(text, -1)
	text = constant.ReplaceAllString(text, "")
	for _, d := range definitions {
		text = regexp.MustCompile(`\b`+d[1]+`\b`).ReplaceAllLiteralString(text, "("+d[2]+")")
	}
	return text
}
