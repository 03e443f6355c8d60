package redistest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/harness"
)

// A Proxy stands between a client and a server, and breaks the link on request.
type Proxy struct {
	Addr string
	// Dropping makes it drop all traffic.
	Dropping atomic.Bool
	// Paused makes it hold all commands until it is cleared, as a server that hangs does.
	Paused atomic.Bool
	// LoseReplies is the number of scripts to come whose connection it cuts in place of their reply.
	LoseReplies atomic.Int64
	// Delay is how late each reply comes, in nanoseconds. One reply does not hold up the next.
	Delay atomic.Int64

	t testing.TB
	// Connections are numbered from 1. The traffic of those up to forgotten is dropped.
	accepted, forgotten atomic.Int64
}

// Proxy starts a proxy to the server, which ends with the test.
func (s *Server) Proxy() *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(s.t, err)
	p := &Proxy{Addr: listener.Addr().String(), t: s.t}
	var running sync.WaitGroup
	s.t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			number := p.accepted.Add(1)
			running.Go(func() { p.serve(client, number, s.Addr) })
		}
	})
	return p
}

// Client returns a client of the proxy, with default options.
func (p *Proxy) Client() *redis.Client {
	return Closing(p.t, redis.NewClient(&redis.Options{Addr: p.Addr}))
}

// ForgetConnections drops all further traffic of the open connections, and does not close them. A NAT does
// that to idle connections.
func (p *Proxy) ForgetConnections() { p.forgotten.Store(p.accepted.Load()) }

// A delayedReply is bytes from the server, and when the client gets them.
type delayedReply struct {
	data []byte
	due  time.Time
}

func (p *Proxy) serve(client net.Conn, number int64, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	ctx := p.t.Context()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	passes := func() bool { return !p.Dropping.Load() && number > p.forgotten.Load() }

	var loseReply atomic.Bool
	var running sync.WaitGroup
	replies := make(chan delayedReply, 64)
	running.Go(func() {
		defer close(replies)
		readEach(server, func(data []byte) bool {
			if loseReply.Load() {
				return false
			}
			if passes() {
				replies <- delayedReply{bytes.Clone(data), time.Now().Add(time.Duration(p.Delay.Load()))}
			}
			return true
		})
	})
	running.Go(func() {
		defer client.Close()
		for reply := range replies {
			time.Sleep(time.Until(reply.due))
			_, _ = client.Write(reply.data) // the reading side notices a dead connection
		}
	})
	readEach(client, func(command []byte) bool {
		for p.Paused.Load() && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		if p.LoseReplies.Load() > 0 && bytes.Contains(command, []byte("\neval")) {
			loseReply.Store(p.LoseReplies.Add(-1) >= 0)
		}
		if passes() {
			_, _ = server.Write(command)
		}
		return true
	})
	_ = server.Close()
	running.Wait()
}

// readEach calls f with what it reads, until the connection ends or f returns false.
func readEach(conn net.Conn, f func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		if n, err := conn.Read(buffer); err != nil || !f(buffer[:n]) {
			return
		}
	}
}
