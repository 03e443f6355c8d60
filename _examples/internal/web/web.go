// Package web is the HTTP client of the examples' tests.
package web

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// A Site is an app on a loopback server.
type Site struct {
	*httptest.Server
	t *testing.T
}

// Start serves the app until the test ends.
func Start(t *testing.T, app http.Handler) Site {
	server := httptest.NewServer(app)
	t.Cleanup(server.Close)
	return Site{server, t}
}

// A Reply is a response, read whole.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Send sends a form, which may be empty, with pairs of header names and values.
func (s Site) Send(method, path, form string, header ...string) Reply {
	s.t.Helper()
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(form))
	if err != nil {
		s.t.Error(err)
		return Reply{}
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	response, err := s.Client().Do(r)
	if err != nil {
		s.t.Error(err)
		return Reply{}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, string(body)}
}

// Expect is Send for a reply that must have that status.
func (s Site) Expect(status int, method, path, form string, header ...string) Reply {
	s.t.Helper()
	reply := s.Send(method, path, form, header...)
	if reply.Status != status {
		s.t.Fatalf("%s %s %s: got %+v, want %d", method, path, form, reply, status)
	}
	return reply
}
