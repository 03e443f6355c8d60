package admin

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// shownOverrides is the most overrides on the page. The JSON has them all.
const shownOverrides = 200

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	styleText string

	// A browser hashes the style after it has made its line ends alike.
	style         = strings.ReplaceAll(styleText, "\r\n", "\n")
	styleHash     = sha256.Sum256([]byte(style))
	contentPolicy = "default-src 'none'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'; " +
		"style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) + "'"

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(style) },
		"chart":   chartOf,
		"link":    func(guard, rule, client string) string { return "?" + clientQuery(guard, rule, client).Encode() },
		"join":    strings.Join,
		"count":   grouped,
		"units":   func(n int) string { return grouped(int64(n)) },
		"rate":    rateText,
		"seconds": func(s float64) string { return durationText(time.Duration(s * float64(time.Second))) },
		"until":   func(t time.Time) string { return durationText(time.Until(t)) },
		"since":   func(t time.Time) string { return durationText(time.Since(t)) },
		"stamp":   func(t time.Time) string { return t.Format("2006-01-02 15:04:05 MST") },
		"kib":     func(bytes int) string { return grouped(int64(bytes+1023) / 1024) },
	}).Parse(pageText))
)

type page struct {
	Status status
	// MoreOverrides is how many are left out.
	MoreOverrides int
	output
	Error string
	// Typed fills in the form again after an error. It has no Values.
	Typed input
}

func (h *handler) writeJSON(w http.ResponseWriter, out output, err error) {
	var body any = out
	if err != nil {
		body = map[string]string{"error": errorText(err)}
	} else if out == (output{}) {
		body = h.status()
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(statusOf(err))
	_ = json.NewEncoder(w).Encode(body) // the operator may be gone
}

func (h *handler) writePage(w http.ResponseWriter, r *http.Request, in input, out output, err error) {
	if r.Method == http.MethodPost && err == nil { // so that reloading the page does not repeat the change
		// http.Redirect would add the path, which lacks the prefix that was stripped.
		w.Header().Set("Location", "?"+resultQuery(in, out).Encode())
		w.WriteHeader(http.StatusSeeOther)
		return
	}
	in.Values = nil
	p := page{Status: h.status(), output: output{messageOf(r.URL.Query().Get("done"), out.Client), out.Client}, Typed: in}
	if err != nil {
		p.Message, p.Error = "", errorText(err)
	}
	p.MoreOverrides = max(len(p.Status.Overrides)-shownOverrides, 0)
	p.Status.Overrides = p.Status.Overrides[:len(p.Status.Overrides)-p.MoreOverrides]

	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(statusOf(err))
	_ = pageTemplate.Execute(w, p) // the operator may be gone
}

func resultQuery(in input, out output) url.Values {
	query := url.Values{}
	if c := out.Client; c != nil {
		if query = clientQuery(c.Guard, c.Rule, c.Client); in.Under != "" {
			query.Set("under", in.Under)
		}
	}
	if out.Message != "" {
		query.Set("done", in.Action)
	}
	return query
}

func clientQuery(guard, rule, client string) url.Values {
	return url.Values{"guard": {guard}, "rule": {rule}, "client": {client}}
}

// errorText says "under" where the library's own errors name the method Under.
func errorText(err error) string {
	return strings.NewReplacer("ratelimit: ", "", "with Under", "in the field under").Replace(err.Error())
}

func grouped(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func rateText(perSecond float64) string {
	if perSecond >= 10 {
		return grouped(int64(math.Round(perSecond)))
	}
	return strconv.FormatFloat(perSecond, 'g', 2, 64)
}

func durationText(d time.Duration) string {
	const day = 24 * time.Hour
	switch minutes := d.Round(time.Minute); {
	case minutes >= 2*day:
		return fmt.Sprintf("%d days", d.Round(day)/day)
	case minutes >= time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%d h %d min", minutes/time.Hour, minutes%time.Hour/time.Minute), " 0 min")
	case d >= 100*time.Second:
		return fmt.Sprintf("%d min", minutes/time.Minute)
	}
	return fmt.Sprintf("%.0f s", math.Ceil(max(d, 0).Seconds()))
}
