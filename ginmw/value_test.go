package ginmw

import "testing"

func TestValueOfWorksWithEitherGet(t *testing.T) {
	type userKey struct{}
	values := map[any]any{"user": "ann", userKey{}: "bob"}
	newGet := func(key any) (any, bool) { return values[key], true }
	oldGet := func(key string) (any, bool) { return values[key], true }

	got := [...]any{valueOf(oldGet, "user"), valueOf(oldGet, userKey{}), valueOf(newGet, "user"), valueOf(newGet, userKey{})}
	if want := [...]any{"ann", nil, "ann", "bob"}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
