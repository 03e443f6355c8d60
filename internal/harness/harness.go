// Package harness has the helpers that the tests of several packages share.
package harness

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

// Program returns the path of a program. Without it the test is skipped, or fails if $REQUIRE_PROGRAMS is set.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("REQUIRE_PROGRAMS") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("needs", name)
	}
	return path
}

// AwaitListener waits until something listens on addr.
func AwaitListener(t testing.TB, addr string) {
	t.Helper()
	Eventually(t, "something listens on "+addr, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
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
