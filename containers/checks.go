package containers

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/api"
)

// Checks gathers the comparisons of an attestation.
type Checks []api.Check

// Add records a comparison that the caller has made.
func (c *Checks) Add(name string, expected, observed any, passed bool) {
	*c = append(*c, api.Check{Name: name, Expected: fmt.Sprint(expected), Observed: fmt.Sprint(observed), Passed: passed})
}

// Same records a check that passes if the two values print alike.
func (c *Checks) Same(name string, expected, observed any) {
	c.Add(name, expected, observed, fmt.Sprint(expected) == fmt.Sprint(observed))
}

// Advise gives the last check its fix, if that has failed.
func (c *Checks) Advise(fix string) {
	if last := &(*c)[len(*c)-1]; !last.Passed {
		last.Fix = fix
	}
}

// List prints items for a check.
func List(items []string) string { return cmp.Or(strings.Join(items, ", "), "none") }

// Access prints a mount for a check.
func Access(path string, writable bool) string {
	if writable {
		return path + " writable"
	}
	return path + " read-only"
}
