package admin

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// BenchmarkCost measures what overrides and the page add to an admitted request.
func BenchmarkCost(b *testing.B) {
	measure := func(name string, prepare func(*nethttp.Guard)) {
		b.Run(name, func(b *testing.B) {
			guard := nethttp.Single(core.FixedWindow(1e9, time.Minute), keyfuncs.IP())
			prepare(guard)
			app := guard.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
			b.ReportAllocs()
			for b.Loop() {
				clear(w.Header())
				app.ServeHTTP(w, r)
			}
		})
	}
	measure("neither", func(*nethttp.Guard) {})
	measure("page", func(guard *nethttp.Guard) { Handler(anyone, guard) })
	measure("overrides", func(guard *nethttp.Guard) {
		for i := range backend.MaxOverrides {
			address := netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}).String()
			harness.Must(b, guard.Quota(core.DefaultRule, address).Override(b.Context(), core.NoAccess(), time.Hour))
		}
	})
}
