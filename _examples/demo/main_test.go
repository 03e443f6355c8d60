package main

import (
	"strings"
	"testing"
)

func TestDemo(t *testing.T) {
	var out strings.Builder
	err := run(&out)
	if text := out.String(); err != nil || strings.Count(text, "\n200 ") != 5 || strings.Count(text, "Retry-After") != 3 {
		t.Errorf("got %v and:\n%s", err, text)
	}
}
