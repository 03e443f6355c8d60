// Package core decides whether a key may act now. It knows nothing of HTTP; for that, see nethttp
// and the adapters, such as ginmw.
//
// A [Policy] says how much is allowed, and a [Limiter] applies it to keys:
//
//	lim, err := core.New(core.SlidingWindow(100, time.Minute))
//	d, err := lim.Allow(ctx, "alice")
//
// Counts are kept in a bounded [Memory] store unless [WithStore] names another. A [Group] decides
// several rules together. Nothing here needs starting or closing, and all of it is safe for concurrent use.
package core
