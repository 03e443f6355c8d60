package adaptertest

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func TestPooledClientsAreLoggedWithTheFix(t *testing.T) {
	direct, trusting := keyfuncs.IP(), keyfuncs.IP(keyfuncs.TrustProxies("10.0.0.0/8"))
	for _, c := range []struct {
		key                      keyfuncs.Key
		peer, header, value, fix string
	}{
		{direct, "100.64.0.2", "X-Forwarded-For", "1.1.1.%d", "TrustProxies"},
		{direct, "127.0.0.6", "Forwarded", "for=1.1.1.%d", "TrustProxies"},
		{direct, "203.0.113.9", "X-Real-IP", "1.1.1.%d", "TrustProxies"},
		{trusting, "172.17.0.1", "X-Forwarded-For", "1.1.1.%d", "TrustProxies"},
		{trusting, "10.0.0.1", "X-Real-IP", "1.1.1.%d", "ProxyHeader"},
		{trusting, "10.0.0.1", "X-Forwarded-For", "1.1.1.%d, 203.0.113.9", "TrustHops"},
		{trusting, "10.0.0.1", "X-Forwarded-For", "1.1.1.%d, unknown", "not an address"},
		{keyfuncs.Header("Missing"), "172.17.0.1", "X-Forwarded-For", "1.1.1.%d", "TrustProxies"},
		{keyfuncs.Func(direct.Key), "172.17.0.1", "X-Forwarded-For", "1.1.1.%d", "TrustProxies"},
		{trusting, "10.0.0.1", "X-Forwarded-For", "1.1.1.1:%d", ""},
		{keyfuncs.Global(), "172.17.0.1", "X-Forwarded-For", "1.1.1.%d", ""},
		{direct, "203.0.113.9", "Accept", "%d", ""},
	} {
		var log strings.Builder
		app := nethttp.Limit(once, c.key, nethttp.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))(http.NotFoundHandler())
		for i := range 5 {
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			r.RemoteAddr = c.peer + ":1"
			r.Header.Set(c.header, fmt.Sprintf(c.value, i))
			app.ServeHTTP(httptest.NewRecorder(), r)
		}
		got := log.String()
		if strings.Count(got, "\n") != min(len(c.fix), 1) || !strings.Contains(got, c.fix) || strings.Contains(got, c.peer) {
			t.Errorf("%+v: the log is %q", c, got)
		}
	}
}
