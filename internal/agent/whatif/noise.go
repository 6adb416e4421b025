package whatif

import (
	"regexp"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
)

// serviceDefaults matches, as PATH=VALUE, the properties that Container Apps adds to an app by itself. What-if
// reports that a deployment would remove them. A setting matches only with its default value, because any other
// value was set by a user.
var serviceDefaults = regexp.MustCompile(`(?i)^properties\.(` + strings.Join([]string{
	`(runningStatus|provisioningState|latest\w+|outboundIpAddresses|customDomainVerificationId|eventStreamEndpoint)=.*`,
	`(managedEnvironmentId|environmentId)=.*`,
	`workloadProfileName="Consumption"`,
	`configuration\.activeRevisionsMode="Single"`,
	`configuration\.maxInactiveRevisions=100`,
	`configuration\.ingress\.(fqdn=.*|exposedPort=0|allowInsecure=false|transport="Auto"|traffic=\[\{"latestRevision":true,"weight":100\}\])`,
	`template\.revisionSuffix=""`,
	`template\.scale\.(maxReplicas=10|cooldownPeriod=300|pollingInterval=30)`,
	`template\.(init)?containers\.\d+\.(resources\.ephemeralStorage=.*|imageType="ContainerImage")`,
}, "|") + `)$`)

var (
	// unresolved is an expression that what-if compares as text.
	unresolved = regexp.MustCompile(`^\[.*\b(reference|references|list\w*)\(.*\]$`)
	// writeOnly cannot be read back, so it always looks new.
	writeOnly = regexp.MustCompile(`(?i)^properties\.(configuration\.)?secrets\.\d+\.value$`)
	// caseless matches properties whose values the service returns in its own letter case.
	caseless = regexp.MustCompile(`(?i)(^location|\.transport|\.activeRevisionsMode|environmentId|\.identity)$`)
)

func isNoise(id string, d armops.Delta) bool {
	before, _ := d.Before.(string)
	after, _ := d.After.(string)
	switch {
	case d.PropertyChangeType == "NoEffect", unresolved.MatchString(after):
		return true
	case !strings.Contains(strings.ToLower(id), "/providers/microsoft.app/"):
		return false
	case d.PropertyChangeType == "Delete":
		return serviceDefaults.MatchString(d.Path + "=" + encode(d.Before))
	case d.PropertyChangeType == "Create":
		return writeOnly.MatchString(d.Path)
	default:
		return caseless.MatchString(d.Path) && before != "" && strings.EqualFold(strings.ReplaceAll(before, " ", ""), after)
	}
}
