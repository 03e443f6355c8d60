package redistest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/harness"
)

// A Proxy stands between a client and a server, and breaks the link on request.
type Proxy struct {
	Addr string
	// Hung makes it swallow all traffic.
	Hung atomic.Bool
	// LoseReplies is the number of scripts to come whose connection it cuts in place of their reply.
	LoseReplies atomic.Int64
	// Delay holds back each reply, in nanoseconds.
	Delay atomic.Int64
}

// Proxy starts a proxy to the server, which ends with the test.
func (s *Server) Proxy() *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(s.t, err)
	p := &Proxy{Addr: listener.Addr().String()}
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
			running.Go(func() { p.serve(s.t, client, s.Addr) })
		}
	})
	return p
}

func (p *Proxy) serve(t testing.TB, client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer context.AfterFunc(t.Context(), func() { _ = server.Close() })()
	var doomed atomic.Bool
	var replies sync.WaitGroup
	replies.Go(func() {
		p.pipe(client, server, func([]byte) bool {
			time.Sleep(time.Duration(p.Delay.Load()))
			return !doomed.Load()
		})
	})
	p.pipe(server, client, func(command []byte) bool {
		if bytes.Contains(command, []byte("\neval")) && p.LoseReplies.Load() > 0 {
			doomed.Store(p.LoseReplies.Add(-1) >= 0)
		}
		return true
	})
	replies.Wait()
}

func (p *Proxy) pipe(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if !p.Hung.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction notices a dead connection
		}
	}
}
