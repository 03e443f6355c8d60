package keyfuncs

import (
	"fmt"
	"net/http"
	"reflect"
	"strconv"

	"github.com/ratelimit/ratelimit/internal/request"
)

// User counts by the value that the app's authentication stored under contextKey: in the request's
// context, with gin's or echo's Set, or in Fiber's Locals. The value is a string, an integer, a
// fmt.Stringer or a pointer to one; for anything else, use [Func].
func User[K comparable](contextKey K) Key {
	var key any = contextKey
	if key == nil || key == "" {
		panic("ratelimit: keyfuncs.User needs the key under which authentication stores the user")
	}
	return request.Part(request.Field{Name: "user", Public: true, Narrow: true}, request.Values, func(r *http.Request, f request.Framework) (string, error) {
		user := r.Context().Value(key)
		if user == nil && f != nil {
			user = f.Value(key)
		}
		if name, ok := user.(string); ok {
			return name, nil
		}
		return identity(reflect.ValueOf(user))
	})
}

// identity prefers a value's own text or digits to its String method, which may hide a secret and so
// give everyone the same key.
func identity(v reflect.Value) (string, error) {
	plain := reflect.Indirect(v)
	switch {
	case !plain.IsValid():
		return "", nil
	case plain.Kind() == reflect.String:
		return plain.String(), nil
	case plain.CanInt():
		return strconv.FormatInt(plain.Int(), 10), nil
	case plain.CanUint():
		return strconv.FormatUint(plain.Uint(), 10), nil
	case plain.CanFloat(): // as a number in a JSON token is
		return strconv.FormatFloat(plain.Float(), 'f', -1, 64), nil
	}
	if named, ok := reflect.TypeAssert[fmt.Stringer](v); ok {
		return named.String(), nil
	}
	return "", fmt.Errorf("keyfuncs.User found a %s, which has no text; store the user's ID, or use keyfuncs.Func", v.Type())
}
