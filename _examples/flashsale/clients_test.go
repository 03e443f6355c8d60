package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/ratelimit/ratelimit/_examples/internal/web"
	"github.com/ratelimit/ratelimit/internal/harness"
)

// The shop as real clients and a real proxy meet it.

func TestRealClientsGetThroughOnTheirFirstRetry(t *testing.T) {
	for name, get := range map[string]func(t *testing.T, url string) error{
		// With no backoff of its own, go-retryablehttp has only Retry-After to go by.
		"curl": func(t *testing.T, url string) error {
			return exec.Command(harness.Program(t, "curl"), "--noproxy", "*", "--fail", "--retry", "1", url).Run()
		},
		"go-retryablehttp": func(_ *testing.T, url string) error {
			client := retryablehttp.NewClient()
			client.RetryMax, client.RetryWaitMin, client.RetryWaitMax, client.Logger = 1, 0, 0, nil
			response, err := client.Get(url)
			if err != nil {
				return err
			}
			return response.Body.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			app, _ := shop(t)
			var mu sync.Mutex
			var waits []string
			site := web.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				if waits == nil { // use up the client's second just as it arrives
					app.ServeHTTP(httptest.NewRecorder(), r)
				}
				app.ServeHTTP(w, r)
				waits = append(waits, w.Header().Get("Retry-After"))
			}))
			err := get(t, site.URL)
			mu.Lock()
			defer mu.Unlock()
			if err != nil || !slices.Equal(waits, []string{"1", ""}) {
				t.Errorf("got %v, after responses with Retry-After %q", err, waits)
			}
		})
	}
}

const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	server {
		listen %s;
		location / {
			proxy_pass %s;
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
		}
	}
}`

func TestBehindNginx(t *testing.T) {
	app, _ := shop(t)
	dir, front := t.TempDir(), "127.0.0.1:"+harness.FreePort(t)
	config := filepath.Join(dir, "nginx.conf")
	harness.Must(t, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, front, web.Start(t, app).URL), 0o600))
	nginx := exec.Command(harness.Program(t, "nginx"), "-p", dir, "-c", config, "-e", "stderr")
	harness.Must(t, nginx.Start())
	defer func() {
		_ = nginx.Process.Signal(syscall.SIGTERM)
		_ = nginx.Wait()
	}()
	harness.AwaitListener(t, front)

	for _, c := range []struct {
		client, forged string
		want           int
	}{
		{"127.0.0.2", "", 200},
		{"127.0.0.2", "", 429},
		{"127.0.0.2", "203.0.113.9", 429},
		{"127.0.0.2", "127.0.0.3, 127.0.0.1", 429},
		{"127.0.0.3", "", 200},
	} {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(c.client)}}
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+front, nil)
		if c.forged != "" {
			r.Header.Set("X-Forwarded-For", c.forged)
		}
		response, err := (&http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}).RoundTrip(r)
		if errors.Is(err, syscall.EADDRNOTAVAIL) {
			t.Skip("needs more than one loopback address")
		}
		harness.Must(t, err)
		if response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%+v: got %d", c, response.StatusCode)
		}
	}
}
