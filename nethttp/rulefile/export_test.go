package rulefile

import (
	"fmt"
	"strings"
)

// Describe returns all that was read from a file, as text that two files can be compared by.
func Describe(data []byte, keys Keys) (string, error) {
	keys, err := keys.byFoldedName()
	if err != nil {
		return "", err
	}
	f, err := readFile("limits.yaml", data, keys)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, r := range f.rules {
		var counted []int
		for status := 100; r.Counts != nil && status < 600; status++ {
			if r.Counts(status) {
				counted = append(counted, status)
			}
		}
		fmt.Fprintf(&text, "%s: match %q, key %v, limit %q, overrides %v, counts %v, cost %d, dry-run %v, suffix %q\n",
			r.Name, r.Match, r.keyNames, r.Policy, r.Overrides, counted, r.cost, r.DryRun, r.HeaderSuffix)
	}
	return text.String(), nil
}
