package main

import (
	"context"
	"flag"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ratelimit/ratelimit/_examples/internal/web"
	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
)

var screenshot = flag.String("screenshot", "", "write a picture of the operator's page to this file")

// A browser is one tab of headless Chromium.
type browser struct {
	*testing.T
	tab context.Context
}

func startBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(harness.Program(t, "chromium")), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.WindowSize(1200, 800),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	process, closeProcess := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(closeProcess)
	tab, closeTab := chromedp.NewContext(process)
	t.Cleanup(closeTab)
	return browser{t, tab}
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	harness.Must(b, chromedp.Do(b.tab, actions...))
}

// load does something that loads a page, which must have that status.
func (b browser) load(status int64, action chromedp.Action[chromedp.Void]) {
	b.Helper()
	response, err := chromedp.RunResponse(b.tab, action)
	if harness.Must(b, err); response.Status != status {
		b.Fatalf("got %d, want %d: %s", response.Status, status, b.text("body"))
	}
}

func (b browser) click(status int64, selector string) {
	b.Helper()
	b.load(status, chromedp.Click(chromedp.CSS(selector)))
}

func (b browser) typeIn(selector, text string) {
	b.Helper()
	b.evaluate(fmt.Sprintf("document.querySelector(%q).value = ''", selector))
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b browser) evaluate(expression string) string {
	b.Helper()
	result, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
	harness.Must(b, err)
	return result
}

func (b browser) text(selector string) string {
	b.Helper()
	return b.evaluate(fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

func (b browser) shows(selector string, wants ...string) {
	b.Helper()
	contains(b.T, b.text(selector), wants...)
}

// pageURL is what main prints.
func pageURL(site web.Site) string {
	page := url.URL{Scheme: "http", User: url.UserPassword("operator", password), Host: site.Listener.Addr().String(), Path: "/limits/"}
	return page.String()
}

func TestAnOperatorInABrowser(t *testing.T) {
	b := startBrowser(t)
	app, err := newGateway(t.Context(), config{store: core.NewMemory(), ruleFile: "limits.yaml", password: password, model: quickModel})
	harness.Must(t, err)
	site, f := web.Start(t, app), &fleet{T: t}
	f.complete(site, 200, "acme", 1000, 1000)
	for range 30 {
		usageOf(site, "acme")
	}
	contains(t, usageOf(site, "acme").Body, `"limit":"polling"`)

	// Find a banned client in the list, and let it in.
	b.load(200, chromedp.Navigate(pageURL(site)))
	contains(t, b.evaluate(`getComputedStyle(document.querySelector(".rule")).display`), "grid") // the content policy allows the style
	b.click(200, `[data-rule="polling"] .refused a`)
	b.shows("#client", "127.0.0.1", "banned")
	b.click(200, `#client [value="reset"]`)
	b.shows("#client .state", "within its limit")
	contains(t, usageOf(site, "acme").Body, `"used":2000`)

	// Type in a customer, and top it up with the Enter key. The first policy would start another count.
	const markup = `<img src=x onerror="document.title='run'">`
	b.typeIn(`[data-rule="month"] [name="value"]`, "acme")
	b.click(200, `[data-rule="month"] button`)
	b.shows("#client .used", "2,000")
	suggested := b.evaluate(`document.querySelector('[name="policy"]').placeholder`)
	b.typeIn(`#client [name="policy"]`, "25,000/day")
	b.typeIn(`#client [name="reason"]`, markup)
	b.click(400, `#client [value="override"]`)
	b.shows(`[role="alert"]`, "would start another count")
	b.typeIn(`#client [name="policy"]`, strings.Replace(suggested, "10000", "25000", 1))
	b.load(200, chromedp.SendKeys(chromedp.CSS(`#client [name="policy"]`), "\r"))
	b.shows("#overrides", "acme", "calendar 25000/month zone=UTC start-day=17", markup, "in 4 h")
	hasHeaders(t, f.complete(site, 200, "acme", 1, 1), "X-RateLimit-Limit-Month", "25000")

	b.click(200, `#client [value="exempt"]`)
	contains(t, usageOf(site, "acme").Body, "unlimited")
	b.click(200, `#client [value="block"]`)
	b.shows("#current-override", "blocked")
	f.complete(site, 403, "acme", 1, 1)
	b.click(200, `#overrides [value="clear"]`)
	b.shows("#overrides", "There are none.")
	f.complete(site, 200, "acme", 1, 1)

	b.do(chromedp.EmulateViewport(375, 700))
	contains(t, b.evaluate("document.documentElement.scrollWidth <= innerWidth"), "true")

	// A form on another site is refused, although the browser has the password.
	other := web.Start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<html><form method="post" action="%s/limits/"><input name="rule" value="month"><input name="value" value="acme">
			<input name="for" value="1h"><button name="action" value="block">Block</button></form>`, html.EscapeString(site.URL))
	}))
	b.load(200, chromedp.Navigate(other.URL))
	b.click(403, "button")
	f.complete(site, 200, "acme", 1, 1)
}

// TestScreenshot draws the picture in docs/operating.md.
func TestScreenshot(t *testing.T) {
	if *screenshot == "" {
		t.Skip("needs -screenshot")
	}
	var page []byte
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, time.January, 5, 9, 30, 0, 0, time.UTC)))
		app := runConsole(t, 5*time.Minute-3*time.Second)
		askDirectly(app, "", "action=block&rule=address&value=203.0.113.200&for=7d&reason=Guesses+API+keys")
		topUp := askDirectly(app, "", "action=override&rule=month&value=acme&policy=calendar+25,000/month+zone=UTC+start-day=17&for=12d&reason=Paid+for+more,+invoice+4711")
		page = askDirectly(app, topUp.Header().Get("Location"), "").Body.Bytes()
	})
	hostname, err := os.Hostname()
	harness.Must(t, err)
	page = []byte(strings.Replace(string(page), "Replica "+hostname, "Replica gateway-1", 1))
	site := web.Start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) }))

	b := startBrowser(t)
	b.do(chromedp.Navigate(site.URL))
	picture, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(*screenshot, picture, 0o600))
}
