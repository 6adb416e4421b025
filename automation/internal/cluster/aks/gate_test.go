package aks

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
)

func compliant(path string, written, reported time.Time) (c arm.Configuration) {
	c.Name, c.SystemData.LastModifiedAt = "platform", written
	p := &c.Properties
	p.ProvisioningState, p.ComplianceState, p.StatusUpdatedAt = "Succeeded", "Compliant", reported
	p.Kustomizations = map[string]arm.Kustomization{"apps": {Path: path}}
	p.Statuses = []arm.ObjectStatus{{Kind: "Kustomization", Name: "platform-apps", ComplianceState: "Compliant"}}
	return c
}

func TestAReportFromJustBeforeTheWriteDoesNotPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		written := time.Now()
		before := compliant("old", written.Add(-time.Hour), written.Add(-time.Minute))
		g := &gate{Cluster: &Cluster{before: map[string]arm.Configuration{"platform": before}}, begun: written}
		verdict := func(path string, reported time.Duration) health.Verdict {
			return g.judge(t.Context(), compliant(path, written, written.Add(reported)), "").Verdict
		}
		assert.Equal(t, health.Progressing, verdict("new", -time.Second))
		assert.Equal(t, health.Healthy, verdict("new", time.Second))
		assert.Equal(t, health.Healthy, verdict("old", -time.Second), "nothing was changed")

		time.Sleep(doubtPeriod)
		assert.Equal(t, health.Healthy, verdict("new", -time.Second), "no other followed, so the report itself was the last write")
		assert.Equal(t, health.Progressing, verdict("new", -time.Minute))
	})
}
