// Package clusterlines collects the notes or failures of many clusters, and prints each once.
package clusterlines

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxNamedClusters is how many clusters a line names before it only counts the rest.
const maxNamedClusters = 3

// Set groups clusters by a line of text, so that a note or failure that many share is printed once.
type Set map[string][]string

// Add says that a line applies to a cluster.
func (c Set) Add(clusterName string, lines ...string) {
	for _, line := range lines {
		c[line] = append(c[line], clusterName)
	}
}

// Lines returns each line once, sorted, prefixed with its clusters.
func (c Set) Lines() []string {
	var lines []string
	for _, line := range slices.Sorted(maps.Keys(c)) {
		names := c[line]
		if more := len(names) - maxNamedClusters; more > 0 {
			names = append(slices.Clone(names[:maxNamedClusters]), fmt.Sprintf("and %d more", more))
		}
		lines = append(lines, fmt.Sprintf("cluster %s: %s", strings.Join(names, ", "), line))
	}
	return lines
}

// Err returns an error that matches cause, and prints the lines below it.
func (c Set) Err(cause error) error {
	errs := []error{cause}
	for _, line := range c.Lines() {
		errs = append(errs, errors.New(line))
	}
	return errors.Join(errs...)
}
