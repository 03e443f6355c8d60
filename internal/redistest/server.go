// Package redistest starts real Redis servers on loopback for tests.
package redistest

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Binary returns the server to run: $REDIS_SERVER, or redis-server. It is "" if there is none.
func Binary() string {
	path, _ := exec.LookPath(cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"))
	return path
}

// Need skips the test if there is no server to run, or fails it if $REQUIRE_REDIS is set.
func Need(t testing.TB) {
	t.Helper()
	switch {
	case Binary() != "":
	case os.Getenv("REQUIRE_REDIS") != "":
		t.Fatal("REQUIRE_REDIS is set, and there is no redis-server")
	default:
		t.Skip("needs redis-server")
	}
}

// A Server is one process, which ends with the test.
type Server struct {
	Addr string
	// Admin is a client for the test's own commands.
	Admin *redis.Client

	t    testing.TB
	args []string
	cmd  *exec.Cmd
}

// Start starts a server with these lines added to its configuration.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	return start(t, config)
}

func start(t testing.TB, config []string, flags ...string) *Server {
	t.Helper()
	Need(t)
	dir, port := t.TempDir(), FreePort(t)
	s := &Server{t: t, Addr: "127.0.0.1:" + port, args: append([]string{filepath.Join(dir, "redis.conf")}, flags...)}
	text := fmt.Sprintf("port %s\nbind 127.0.0.1\ndir %q\n%s\n", port, dir, strings.Join(config, "\n"))
	if len(flags) == 0 {
		text += "save \"\"\nrepl-diskless-sync-delay 0\n"
	}
	Must(t, os.WriteFile(s.args[0], []byte(text), 0o600))
	s.Admin = redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() {
		_ = s.Admin.Close()
		s.Kill()
	})
	s.Restart()
	return s
}

// Restart starts a server that was killed, empty and on the same address.
func (s *Server) Restart() {
	s.t.Helper()
	s.cmd = exec.Command(Binary(), s.args...)
	Must(s.t, s.cmd.Start())
	Eventually(s.t, "the server listens", func() bool {
		conn, err := net.Dial("tcp", s.Addr)
		return err == nil && conn.Close() == nil
	})
	Eventually(s.t, "the server answers", func() bool { return s.Admin.Ping(context.Background()).Err() == nil })
}

// Kill ends the server at once.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Signal sends the server a signal: SIGSTOP hangs it.
func (s *Server) Signal(signal os.Signal) { Must(s.t, s.cmd.Process.Signal(signal)) }

// Client returns a client with default options.
func (s *Server) Client() *redis.Client {
	return Closing(s.t, redis.NewClient(&redis.Options{Addr: s.Addr}))
}

// Info returns one field of INFO.
func (s *Server) Info(section, field string) string {
	for line := range strings.Lines(s.Admin.Info(context.Background(), section).Val()) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Calls returns how many times a command has run.
func (s *Server) Calls(command string) (calls int) {
	_, _ = fmt.Sscanf(s.Info("commandstats", "cmdstat_"+command), "calls=%d", &calls) // it is absent until it has
	return calls
}

// Closing closes a client when the test ends.
func Closing[C redis.UniversalClient](t testing.TB, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// FreePort returns a port that is free, as is the one 10,000 above it, which a cluster's node also takes.
// Both are below the range that the kernel gives to outgoing connections.
func FreePort(t testing.TB) string {
	t.Helper()
	free := func(port int) bool {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		return err == nil && listener.Close() == nil
	}
	for range 100 {
		if port := 12000 + rand.IntN(10000); free(port) && free(port+10000) {
			return strconv.Itoa(port)
		}
	}
	t.Fatal("no free port")
	return ""
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// Eventually waits up to 30 s for something to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
