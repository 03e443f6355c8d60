// Package redistest starts real Redis servers on loopback for tests.
package redistest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/harness"
)

func program() string { return cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server") }

// Available tells whether there is a server to run: $REDIS_SERVER, or redis-server.
func Available() bool {
	_, err := exec.LookPath(program())
	return err == nil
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
	harness.Program(t, program())
	dir, port := t.TempDir(), harness.FreePort(t)
	s := &Server{t: t, Addr: "127.0.0.1:" + port, args: append([]string{filepath.Join(dir, "redis.conf")}, flags...)}
	text := fmt.Sprintf("port %s\nbind 127.0.0.1\ndir %q\n%s\n", port, dir, strings.Join(config, "\n"))
	if len(flags) == 0 {
		text += "save \"\"\nrepl-diskless-sync-delay 0\n"
	}
	harness.Must(t, os.WriteFile(s.args[0], []byte(text), 0o600))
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
	s.cmd = exec.Command(program(), s.args...)
	harness.Must(s.t, s.cmd.Start())
	harness.AwaitListener(s.t, s.Addr)
	harness.Eventually(s.t, "the server answers", func() bool { return s.Admin.Ping(context.Background()).Err() == nil })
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
func (s *Server) Signal(signal os.Signal) { harness.Must(s.t, s.cmd.Process.Signal(signal)) }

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

// Scripts returns how many scripts the server has been asked to run.
func (s *Server) Scripts() int { return s.Calls("eval") + s.Calls("evalsha") }

// Closing closes a client when the test ends.
func Closing[C redis.UniversalClient](t testing.TB, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}
