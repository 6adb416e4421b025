package cluster

import "strings"

// AdoptionRemedy returns what a user can do if Pulumi failed to import a cloud resource that differs from its description.
// It returns "" for any other failure.
func AdoptionRemedy(failure error) string {
	if strings.Contains(failure.Error(), "inputs to import do not match") {
		return "adopting a resource needs Pulumi 3.175.0 or later; upgrade it, or remove it from PATH"
	}
	return ""
}
