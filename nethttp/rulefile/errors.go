package rulefile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// maxErrors is the number of errors after which the rest of a file is not read.
const maxErrors = 100

// A problem is one error in the file. Its line is 0 if it is about the whole file.
type problem struct {
	line    int
	message string
}

type problems []problem

func (p *problems) errorf(at *yaml.Node, format string, args ...any) {
	p.errorAt(at.Line, format, args...)
}

func (p *problems) errorAt(line int, format string, args ...any) {
	// A value with an alias is read more than once.
	if found := (problem{line, fmt.Sprintf(format, args...)}); !p.full() && !slices.Contains(*p, found) {
		*p = append(*p, found)
	}
}

func (p *problems) full() bool { return len(*p) == maxErrors }

// err returns one line of text for each problem, in the order of the file, or nil if there are none.
func (p *problems) err(name string) error {
	slices.SortStableFunc(*p, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, found := range *p {
		if found.line == 0 {
			errs = append(errs, fmt.Errorf("%s: %s", name, found.message))
		} else {
			errs = append(errs, fmt.Errorf("%s, line %d: %s", name, found.line, found.message))
		}
	}
	if p.full() {
		errs = append(errs, fmt.Errorf("%s: reading stopped after %d errors", name, maxErrors))
	}
	if errs == nil {
		return nil
	}
	return fmt.Errorf("ratelimit: the rule file has errors:\n%w", errors.Join(errs...))
}
