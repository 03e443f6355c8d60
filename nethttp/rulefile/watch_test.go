package rulefile_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
	"github.com/ratelimit/ratelimit/nethttp/rulefile"
)

func perHour(n int) string { return oneRule("key: ip", fmt.Sprintf("limit: %d/hour", n)) }

// awaitReload lets the promised time pass.
func awaitReload() {
	time.Sleep(2 * time.Second)
	synctest.Wait()
}

func (a *app) configError() error { return (*guard.Guard)(a.guard).Monitor().ConfigError() }

func TestAChangeKeepsCounts(t *testing.T) {
	for name, write := range map[string]func(t *testing.T, path, content string){
		"in place":  func(t *testing.T, path, content string) { harness.Must(t, os.WriteFile(path, []byte(content), 0o600)) },
		"by rename": func(t *testing.T, path, content string) { replaceFile(t, path, content) },
		"by a swapped link, as Kubernetes does": func(t *testing.T, path, content string) {
			link := filepath.Join(filepath.Dir(path), "..data")
			if err := os.Symlink(filepath.Dir(newFile(t, content)), link+"_tmp"); err != nil {
				t.Skip(err)
			}
			harness.Must(t, os.Rename(link+"_tmp", link))
			_ = os.Symlink("..data/limits.yaml", path) // it exists after the first time
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "limits.yaml")
				write(t, path, perHour(3))
				a := startApp(t, path)
				a.admits(3, "GET /")
				for _, limit := range []int{5, 7} {
					write(t, path, perHour(limit))
					awaitReload()
					a.admits(2, "GET /")
				}
				if log := a.takeLog(); strings.Count(log, "\n") != 2 || strings.Count(log, "reloaded") != 2 {
					t.Errorf("the log is %q", log)
				}
			})
		})
	}
}

func TestAChangeKeepsBansAndReplacesSkipsAndProxies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newFile(t, "skip: /old\n"+oneRule("key: ip", "limit: 1/s ban=1h"))
		a := startApp(t, path, nethttp.Skip(nethttp.Paths("/from-code")))
		a.admits(1, "GET /")
		replaceFile(t, path, "skip: /new\nproxies: {hops: 1}\nrules: [{name: first, key: ip, limit: 99/s}, {name: a, key: ip, limit: 9/s ban=1h}]")
		awaitReload()
		a.admits(0, "GET /old")
		a.admits(20, "GET /new")
		a.admits(20, "GET /from-code")
		a.admits(9, "GET /", "X-Forwarded-For: 203.0.113.1")
	})
}

func TestABadFileLeavesTheLastGoodRules(t *testing.T) {
	for want, spoil := range map[string]func(t *testing.T, path string){
		"line 4":      func(t *testing.T, path string) { replaceFile(t, path, oneRule("key: ip", "limit: 100")) },
		"is empty":    func(t *testing.T, path string) { replaceFile(t, path, "") },
		"cannot read": func(t *testing.T, path string) { harness.Must(t, os.Remove(path)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			path := newFile(t, perHour(3))
			a := startApp(t, path)
			spoil(t, path)
			_, err := rulefile.Watch(t.Context(), path, keys)
			contains(t, fmt.Sprint(err), want)

			time.Sleep(time.Minute)
			a.admits(3, "GET /")
			contains(t, fmt.Sprint(a.configError()), want)
			log := a.takeLog()
			if contains(t, log, "level=ERROR", want); strings.Count(log, "\n") != 1 {
				t.Errorf("the error should be logged once: %q", log)
			}

			replaceFile(t, path, perHour(3))
			awaitReload()
			a.admits(0, "GET /")
			harness.Must(t, a.configError())
		})
	}
}

func TestAFileThatIsStillBeingWrittenIsNotUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newFile(t, perHour(3))
		a := startApp(t, path)
		content := "rules:\n"
		for i := range 10 {
			content += fmt.Sprintf("  - {name: r%d, key: ip, limit: 9/hour}\n", i)
			replaceFile(t, path, content)
			time.Sleep(430 * time.Millisecond)
		}
		if log := a.takeLog(); log != "" {
			t.Errorf("the log is %q", log)
		}
		awaitReload()
		contains(t, a.takeLog(), "rules=10")
	})
}

func TestTheLogSaysWhenCountsStartAgain(t *testing.T) {
	before := oneRule("key: account", "limit: 3/hour", "overrides: {sk-secret: 9/hour}")
	for _, c := range []struct{ old, new, want string }{
		{"3/hour", "3/day", `rule=a cause="its limit changed`},
		{"3/hour", "token-bucket 3/hour", "its limit changed"},
		{"account", "[account]", ""},
		{"account", "header:X-Other", "its key changed"},
		{"name: a", "name: b", `rule=b cause="counts are kept under the rule's name`},
		{"9/hour", "9/day", "moved 1 of its clients"},
		{"9/hour", "no-access", ""},
		{"3/hour", "4/60m ban=1h", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			path := newFile(t, before)
			a := startApp(t, path)
			replaceFile(t, path, strings.Replace(before, c.old, c.new, 1))
			awaitReload()
			log := a.takeLog()
			if contains(t, log, "reloaded", c.want); strings.Contains(log, "WARN") != (c.want != "") || strings.Contains(log, "sk-secret") {
				t.Errorf("%s to %s: the log is %q", c.old, c.new, log)
			}
		})
	}
}

func TestRequestsSeeOneWholeFileAndNoCountIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		version := func(n int) string {
			return fmt.Sprintf("rules: [{name: a, key: ip, limit: %d/hour}, {name: b, key: ip, limit: %[1]d/hour, header-suffix: B}]", 10_000+n)
		}
		path := newFile(t, version(0))
		a := startApp(t, path)
		var clients sync.WaitGroup
		for range 4 {
			clients.Go(func() {
				for range 200 {
					time.Sleep(50 * time.Millisecond)
					if w := a.send("GET /"); w.Code != http.StatusOK || w.Header().Get("X-RateLimit-Limit") != w.Header().Get("X-RateLimit-Limit-B") {
						t.Errorf("got %d, %v", w.Code, w.Header())
					}
				}
			})
		}
		for n := 1; n <= 5; n++ {
			replaceFile(t, path, version(n))
			awaitReload()
		}
		clients.Wait()
		if d, err := a.guard.Quota("a", "192.0.2.1").Peek(t.Context()); d.Limit != 10_005 || d.Used != 800 || err != nil {
			t.Errorf("got %+v, %v", d, err)
		}
	})
}

func TestWatchingEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newFile(t, perHour(3))
		ctx, cancel := context.WithCancel(t.Context())
		g, err := rulefile.Watch(ctx, path, nil)
		harness.Must(t, err)
		cancel()
		replaceFile(t, path, perHour(5))
		awaitReload()
		if d, err := g.Quota("a", "192.0.2.1").Peek(t.Context()); d.Limit != 3 || err != nil {
			t.Errorf("got %+v, %v", d, err)
		}
	})
}
