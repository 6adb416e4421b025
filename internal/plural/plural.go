// Package plural writes numbers of things in messages.
package plural

import (
	"fmt"
	"strings"
)

// Count returns a number with its noun, as in "1 cluster" or "2 clusters".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// List joins the first names, and counts those beyond a limit, as in "dev, prod and 3 more".
func List(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}
