package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const maxBody = 64 << 10

// An input is what an operator asks for, from a query, a form or a JSON object.
type input struct {
	Action string `json:"action"`
	Guard  string `json:"guard"`
	Rule   string `json:"rule"`

	// One of these names the client: the values of its key, its ID in a list, or the ID of its override.
	Values   []string `json:"values"`
	Client   string   `json:"client"`
	Override string   `json:"override"`

	// Under is the client's own policy.
	Under  string `json:"under"`
	Policy string `json:"policy"`
	For    string `json:"for"`
	Reason string `json:"reason"`
}

var errNeedsPost = errors.New("use GET to read the page, and POST for an action or to send a client's values")

func readInput(w http.ResponseWriter, r *http.Request) (in input, err error) {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		query := r.URL.Query()
		if query.Has("action") || query.Has("value") { // a value may be a secret, and URLs are logged
			return in, errNeedsPost
		}
		if in = formInput(query); in.Client != "" {
			in.Action = lookUp
		}
		return in, nil
	}
	if r.Method != http.MethodPost {
		return in, errNeedsPost
	}

	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	if hasJSONBody(r) {
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&in)
	} else {
		err = r.ParseForm()
		in = formInput(r.PostForm)
	}
	if err != nil {
		return input{}, fmt.Errorf("the body cannot be read: %w", err)
	}
	for i, value := range in.Values {
		in.Values[i] = strings.TrimSpace(value)
	}
	if in.Action = strings.ToLower(strings.TrimSpace(in.Action)); in.Action == "" {
		return in, errAction
	}
	return in, nil
}

func formInput(form url.Values) input {
	return input{
		Action: form.Get("action"), Guard: form.Get("guard"), Rule: form.Get("rule"),
		Values: form["value"], Client: form.Get("client"), Override: form.Get("override"),
		Under: form.Get("under"), Policy: form.Get("policy"), For: form.Get("for"), Reason: form.Get("reason"),
	}
}

func hasJSONBody(r *http.Request) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // after an error it is not JSON
	return mediaType == "application/json"
}

func wantsJSON(r *http.Request) bool {
	return r.URL.Query().Get("format") == "json" || strings.Contains(r.Header.Get("Accept"), "application/json") || hasJSONBody(r)
}

var shortUnits = strings.NewReplacer(" ", "", "days", "d", "day", "d", "hours", "h", "hour", "h",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "seconds", "s", "second", "s")

// parseDuration reads what time.ParseDuration does, whole days, and units that are written out.
func parseDuration(text string) (time.Duration, error) {
	short := shortUnits.Replace(strings.ToLower(text))
	if digits, inDays := strings.CutSuffix(short, "d"); inDays {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return time.Duration(days) * 24 * time.Hour, nil
		}
	} else if d, err := time.ParseDuration(short); err == nil {
		return d, nil
	}
	return 0, fmt.Errorf("the field for is %q; say how long the override lasts, as in 30m, 4h or 7d", text)
}
