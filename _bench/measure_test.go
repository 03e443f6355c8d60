package bench

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9/logging"
	"github.com/zeromicro/go-zero/core/logx"
)

var only = flag.String("only", "", "time only where `regexp` matches \"row/contender\"; for profiling")

func wanted(row, contender string) bool {
	return regexp.MustCompile(*only).MatchString(row + "/" + contender)
}

// ballast makes the collector run as often as in a small app. Without it, the limiters that allocate most
// would pay for a collection every few megabytes.
var ballast = make([]byte, 64<<20)

func TestMain(m *testing.M) {
	gin.SetMode(gin.ReleaseMode)
	logging.Disable()
	logx.Disable()
	code := m.Run()
	runtime.KeepAlive(ballast)
	os.Exit(code)
}

// A worker does the i-th piece of work, and tells whether it was admitted.
type worker func(i int) bool

// A contender sets up a new limiter, and returns a function that makes a worker for each goroutine.
type contender struct {
	name  string
	start func(b *testing.B) (newWorker func() worker, stop func())
}

// A load says how to drive a contender. Its work is numbered from 0 to size, and then starts again.
type load struct {
	size, callers int
	refused       bool
	// slice is set for slow work: it is how long to run at a time. The clock is then read after each piece.
	slice time.Duration
}

// run is drive for work whose outcome is known, which it checks.
func (l load) run(b *testing.B, name string, newWorker func() worker, lasting time.Duration) (nanos float64, done int64) {
	nanos, done, admitted := l.drive(newWorker, lasting)
	wrong := done - admitted
	if l.refused {
		wrong = admitted
	}
	if wrong > done/1000 { // throttled sometimes gives up when its compare-and-swap is contended
		b.Errorf("%s: %d of %d had the wrong outcome", name, wrong, done)
	}
	return nanos, done
}

// drive works for one slice of time, and returns the nanoseconds of wall time for each piece of work.
func (l load) drive(newWorker func() worker, lasting time.Duration) (nanos float64, done, admitted int64) {
	var total, passed atomic.Int64
	var callers sync.WaitGroup
	stride := 256
	if l.slice > 0 {
		stride = 1
	}
	start := time.Now()
	for range l.callers {
		callers.Go(func() {
			work, i := newWorker(), rand.IntN(l.size)
			var n, ok int64
			for ; time.Since(start) < lasting; n += int64(stride) {
				for range stride {
					if work(i) {
						ok++
					}
					if i++; i == l.size {
						i = 0
					}
				}
			}
			total.Add(n)
			passed.Add(ok)
		})
	}
	callers.Wait()
	return float64(time.Since(start)) / float64(total.Load()), total.Load(), passed.Load()
}

// warm does all the work once, so that every key is known, and used up if the load is of refusals.
func (l load) warm(newWorker func() worker) {
	var callers sync.WaitGroup
	for caller := range l.callers {
		callers.Go(func() {
			work := newWorker()
			for i := caller; i < l.size; i += l.callers {
				work(i)
			}
		})
	}
	callers.Wait()
}

// A result is the median of one contender's slices.
type result struct {
	name  string
	nanos float64
}

// race times the contenders in turn, in many short slices, so that a slow period of the machine affects
// all equally.
func (l load) race(b *testing.B, row string, contenders ...contender) (results []result) {
	contenders = slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool { return !wanted(row, c.name) })
	rounds := 31
	if l.slice > 0 {
		rounds = 21
	}
	workers := make([]func() worker, len(contenders))
	for i, c := range contenders {
		var stop func()
		workers[i], stop = c.start(b)
		defer stop()
	}
	for _, newWorker := range workers {
		l.warm(newWorker)
	}
	runtime.GC()
	samples := make([][]float64, len(contenders))
	for range rounds {
		for _, i := range rand.Perm(len(contenders)) { // in a fixed order, the same one would pay for most collections
			nanos, _ := l.run(b, contenders[i].name, workers[i], max(l.slice, 15*time.Millisecond))
			samples[i] = append(samples[i], nanos)
		}
	}
	for i, c := range contenders {
		results = append(results, result{c.name, median(samples[i])})
	}
	return results
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func table(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	printRow(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func nanoseconds(nanos float64) string { return fmt.Sprintf("%.0f", nanos) }

func thousandsASecond(nanos float64) string { return fmt.Sprintf("%.4g", 1e6/nanos) }

// ours begins the name of each of this library's contenders.
const ours = "ours: "

func comparison(title string) { table(title, "Work", "Ours", "Best peer", "Ratio", "Other peers") }

// compare prints a row for each of our results against the best of the others, and returns the ratios.
func compare(row string, results []result, unit func(float64) string) (ratios []float64) {
	peers := slices.DeleteFunc(slices.Clone(results), func(r result) bool { return strings.HasPrefix(r.name, ours) })
	slices.SortFunc(peers, func(a, b result) int { return cmp.Compare(a.nanos, b.nanos) })
	listed := make([]string, max(len(peers), 1))
	for i, peer := range peers {
		listed[i] = peer.name + " " + unit(peer.nanos)
	}
	others := strings.Join(listed[1:], ", ")
	for _, r := range results {
		if name, ok := strings.CutPrefix(r.name, ours); ok {
			ratio := math.NaN()
			if len(peers) > 0 {
				ratio = peers[0].nanos / r.nanos
			}
			printRow(row+", "+name, unit(r.nanos), listed[0], fmt.Sprintf("%.2f", ratio), others)
			ratios, others = append(ratios, ratio), ""
		}
	}
	return ratios
}

// addresses returns n different public IPv4 addresses in no order, each followed by the suffix.
func addresses(n int, suffix string) []string {
	texts := make([]string, n)
	for i := range texts {
		x := uint32(i) * 2654435761 % (1 << 26) // a permutation
		texts[i] = netip.AddrFrom4([4]byte{[...]byte{37, 104, 185, 203}[x>>24], byte(x >> 16), byte(x >> 8), byte(x)}).String() + suffix
	}
	return texts
}

// shuffled returns the keys in another order than they were made in, which is the order that they lie
// in memory. Otherwise a peer that allocates for each key would find the next one already in cache.
func shuffled(keys []string) []string {
	keys = slices.Clone(keys)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	for i := range keys {
		keys[i] = strings.Clone(keys[i]) // reading the keys is then sequential and cheap, as a request's own key is in cache
	}
	return keys
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func nothing() {}
