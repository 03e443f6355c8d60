package keyfuncs

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/internal/request"
)

// Header counts by the value of a header. The client chooses that value, and each new value has a new
// quota. So use it after authentication, and use [User] for anything that is billed or banned.
//
// A request that repeats the header with different values gets 400. The scheme of Authorization is read
// in any case and spacing.
func Header(name string) Key {
	name = headerName("Header", name)
	if name == "Host" {
		panic(`ratelimit: net/http keeps the Host header apart from the others; use keyfuncs.Host()`)
	}
	normalize, hasScheme := strings.TrimSpace, name == "Authorization" || name == "Proxy-Authorization"
	if hasScheme {
		normalize = normalAuthorization
	}
	repeated := fmt.Errorf("%w: header %s", request.ErrRepeated, name)
	return &request.Source{
		Read: func(r *http.Request, _ request.Framework) (string, error) {
			return onlyValue(r.Header[name], normalize, repeated)
		},
		FromValues:    func(values []string) (string, error) { return normalize(values[0]), nil },
		HasNormalForm: hasScheme, Parts: 1, Fields: []request.Field{{Name: "header " + name, Narrow: true, Headers: []string{name}}},
	}
}

// Query counts by the value of a query parameter. As with [Header], the client chooses it, and a request
// that repeats it with different values gets 400.
func Query(name string) Key {
	if name == "" {
		panic(`ratelimit: keyfuncs.Query needs the name of a parameter, such as "api_key"`)
	}
	repeated := fmt.Errorf("%w: query parameter %q", request.ErrRepeated, name)
	return request.Part(request.Field{Name: "query " + name}, 0, func(r *http.Request, _ request.Framework) (string, error) {
		return onlyValue(r.URL.Query()[name], func(value string) string { return value }, repeated)
	})
}

// Cookie counts by the value of a cookie. As with [Header], the client chooses it. Browsers do send one
// name with different values, so such a request gets no error: its key is empty.
func Cookie(name string) Key {
	name = token("Cookie", name)
	return text(request.Field{Name: "cookie " + name}, func(r *http.Request) string {
		value, _ := onlyValue(r.CookiesNamed(name), func(c *http.Cookie) string { return c.Value }, nil)
		return value
	})
}

// onlyValue returns the text that all the items have. If they differ, the limiter and the authentication
// might each pick another, so it returns "" and the given error.
func onlyValue[T any](items []T, textOf func(T) string, repeated error) (value string, err error) {
	for i, item := range items {
		if text := textOf(item); i == 0 {
			value = text
		} else if text != value {
			return "", repeated
		}
	}
	return value, nil
}

// schemes has the usual spelling of the schemes that are not written with one capital in each word.
var schemes = [...]string{"ApiKey", "AWS4-HMAC-SHA256", "DPoP", "GNAP", "HMAC", "HOBA", "JWT", "NTLM", "OAuth", "PrivateToken", "SCRAM-SHA-1", "SCRAM-SHA-256", "SSWS", "vapid"}

// normalAuthorization returns one text for all the ways to write a credential. An ordinary value is unchanged.
func normalAuthorization(value string) string {
	value = strings.TrimSpace(value)
	gap := strings.IndexAny(value, " \t")
	if gap < 0 {
		return value
	}
	scheme, credential := normalScheme(value[:gap]), strings.TrimSpace(value[gap:])
	if scheme == "Basic" { // decoders ignore the spare bits at the end of base 64
		if decoded, err := base64.StdEncoding.DecodeString(credential); err == nil {
			credential = base64.StdEncoding.EncodeToString(decoded)
		}
	}
	if value[:gap] == scheme && value[gap] == ' ' && value[gap+1:] == credential {
		return value
	}
	return scheme + " " + credential
}

func normalScheme(scheme string) string {
	for _, usual := range schemes {
		if strings.EqualFold(scheme, usual) {
			return usual
		}
	}
	return http.CanonicalHeaderKey(scheme)
}
