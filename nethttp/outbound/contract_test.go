package outbound_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/outbound"
)

var errBroken = errors.New("broken")

type watchedBody struct {
	io.Reader
	closed int
}

func (b *watchedBody) Close() error { b.closed++; return nil }

func TestARequestThatIsNotSentHasItsBodyClosed(t *testing.T) {
	v, policy := newVendor(), core.LeakyBucket(1, time.Hour)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	brokenKey := keyfuncs.Func(func(*http.Request) (string, error) { return "", errBroken })
	for _, c := range []struct {
		ctx       context.Context
		transport http.RoundTripper
		want      error
	}{
		{ended, outbound.Transport(v, policy, keyfuncs.Host()), context.Canceled},
		{t.Context(), outbound.Transport(v, policy, brokenKey), errBroken},
		{t.Context(), outbound.Transport(v, core.NoAccess(), keyfuncs.Host()), core.ErrNoAccess},
		{t.Context(), outbound.Transport(v, policy, keyfuncs.Host(), core.WithStore(harness.BrokenStore(nil, errBroken), "vendor")), core.ErrUnavailable},
	} {
		body := &watchedBody{Reader: strings.NewReader("order")}
		response, err := c.transport.RoundTrip(httptest.NewRequestWithContext(c.ctx, http.MethodPost, "http://vendor/", body)) //nolint:bodyclose // there is none
		if response != nil || !errors.Is(err, c.want) || body.closed != 1 {
			t.Errorf("got %v with the body closed %d times, want %v", err, body.closed, c.want)
		}
	}
	v.wantTimes(t)
}

func TestARequestWithoutAHostIsPacedByItsURLAndIsNotChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVendor()
		client := v.client(core.LeakyBucket(1, time.Second))
		mustGet(t, client, "http://vendor/")
		r := httptest.NewRequest(http.MethodGet, "http://vendor/", nil)
		r.Host = ""
		response, err := client.Transport.RoundTrip(r)
		harness.Must(t, err)
		defer response.Body.Close()
		if v.wantTimes(t, 0, time.Second); r.Host != "" {
			t.Errorf("the request's Host became %q", r.Host)
		}
	})
}

func TestAPermitIsHeldUntilTheBodyIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVendor()
		client := v.client(core.Concurrency(1))
		response, err := client.Get("http://vendor/first")
		harness.Must(t, err)
		wait := startInOrder(t, 3, client)
		_, err = io.ReadAll(response.Body)
		harness.Must(t, err)
		time.Sleep(1234 * ms)
		harness.Must(t, errors.Join(response.Body.Close(), response.Body.Close()))
		wait()
		v.wantTimes(t, 0, 1234*ms, 1234*ms, 1234*ms)
		v.wantOrder(t, 3)
	})
}

func TestAnErrorOrAPanicFreesThePermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &http.Client{Transport: outbound.Transport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/panic" {
				panic(errBroken)
			}
			return nil, errBroken
		}), core.Concurrency(1), keyfuncs.Global())}
		func() {
			defer func() { _ = recover() }()
			_, _ = get(t.Context(), client, "http://vendor/panic")
		}()
		for range 2 {
			if _, err := get(t.Context(), client, "http://vendor/"); !errors.Is(err, errBroken) {
				t.Errorf("got %v, want the error of the base transport", err)
			}
		}
	})
}

func TestAnUpgradedConnectionCanBeWritten(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	}))
	defer server.Close()
	r, err := http.NewRequest(http.MethodGet, server.URL, nil)
	harness.Must(t, err)
	r.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	response, err := outbound.Transport(nil, core.Concurrency(1), keyfuncs.Host()).RoundTrip(r)
	harness.Must(t, err)
	defer response.Body.Close()

	fmt.Fprint(response.Body.(io.Writer), "hello")
	harness.Must(t, response.Body.(interface{ CloseWrite() error }).CloseWrite())
	if echoed, err := io.ReadAll(response.Body); string(echoed) != "hello" {
		t.Errorf("got %q, %v", echoed, err)
	}
}

type idleCloser struct {
	http.RoundTripper
	closed bool
}

func (c *idleCloser) CloseIdleConnections() { c.closed = true }

func TestCloseIdleConnectionsReachesTheBase(t *testing.T) {
	base := new(idleCloser)
	(&http.Client{Transport: outbound.Transport(base, core.Unlimited(), keyfuncs.Host())}).CloseIdleConnections()
	if !base.closed {
		t.Error("the base transport was not told")
	}
}

func TestWrongArgumentsAreNamed(t *testing.T) {
	policy := core.LeakyBucket(1, time.Second)
	for want, build := range map[string]func(){
		"adaptive":      func() { outbound.Transport(nil, core.Adaptive(), keyfuncs.Host()) },
		"leave Ban out": func() { outbound.Transport(nil, policy.Ban(time.Hour), keyfuncs.Host()) },
		"zero value":    func() { outbound.Transport(nil, core.Policy{}, keyfuncs.Host()) },
		"key is nil":    func() { outbound.Transport(nil, policy, nil) },
		"store is nil":  func() { outbound.Transport(nil, policy, keyfuncs.Host(), core.WithStore(nil, "vendor")) },
	} {
		func() {
			defer func() {
				if err, _ := recover().(error); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want an error about %q", err, want)
				}
			}()
			build()
		}()
	}
}

func TestAReverseProxyIsPacedByItsTargetAndNotByItsClientsHostHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, proxy := newVendor(), httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "vendor"})
		var hosts []string
		proxy.Transport = outbound.Transport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
			hosts = append(hosts, r.Host)
			return v.RoundTrip(r)
		}), core.LeakyBucket(1, time.Second), keyfuncs.Host())
		for _, host := range []string{"a", "b"} {
			proxy.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://"+host+"/", nil))
		}
		if v.wantTimes(t, 0, time.Second); strings.Join(hosts, " ") != "a b" {
			t.Errorf("the Host headers became %q", hosts)
		}
	})
}

func TestABodyThatTheKeyReadsAndPutsBackIsSent(t *testing.T) {
	byBody := keyfuncs.Func(func(r *http.Request) (string, error) {
		body, err := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		return string(body), err
	})
	echo := roundTripFunc(func(r *http.Request) (*http.Response, error) { return &http.Response{Body: r.Body}, nil })
	r := httptest.NewRequest(http.MethodPost, "http://vendor/", strings.NewReader("order"))
	r.Host = "" // as after a redirect
	response, err := outbound.Transport(echo, core.Unlimited(), byBody).RoundTrip(r)
	harness.Must(t, err)
	defer response.Body.Close()
	if sent, _ := io.ReadAll(response.Body); string(sent) != "order" {
		t.Errorf("the body that was sent is %q", sent)
	}
}
