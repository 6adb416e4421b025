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
	c.Name = "platform"
	c.SystemData.LastModifiedAt = written
	p := &c.Properties
	p.ProvisioningState = "Succeeded"
	p.ComplianceState = "Compliant"
	p.StatusUpdatedAt = reported
	p.Kustomizations = map[string]arm.Kustomization{"apps": {Path: path}}
	p.Statuses = []arm.ObjectStatus{{Kind: "Kustomization", Name: "platform-apps", ComplianceState: "Compliant"}}
	return c
}

func TestAStatusFromJustBeforeTheWriteDoesNotPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		written := time.Now()
		before := compliant("old", written.Add(-time.Hour), written.Add(-time.Minute))
		checker := &healthChecker{cluster: &Cluster{beforeWrite: map[string]arm.Configuration{"platform": before}}, start: written}
		verdict := func(path string, reported time.Duration) health.Verdict {
			return checker.checkConfiguration(t.Context(), compliant(path, written, written.Add(reported)), "").Verdict
		}
		assert.Equal(t, health.Progressing, verdict("new", -time.Second))
		assert.Equal(t, health.Healthy, verdict("new", time.Second))
		assert.Equal(t, health.Healthy, verdict("old", -time.Second), "nothing was changed")

		time.Sleep(strictPeriod)
		assert.Equal(t, health.Healthy, verdict("new", -time.Second), "no newer status followed, so the status report itself was the last write")
		assert.Equal(t, health.Progressing, verdict("new", -time.Minute))
	})
}
