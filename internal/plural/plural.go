// Package plural writes numbers of things in messages.
package plural

import "fmt"

// Count returns a number with its noun, as in "1 cluster" or "2 clusters".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
