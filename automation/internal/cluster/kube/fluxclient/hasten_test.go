package fluxclient

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestANewObjectIsHastenedOnceItHasItsFinalizer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t)
		c.setConditions(source)
		c.setConditions(nested) // it is not the sync's own
		c.delete(apps)
		done := make(chan struct{})
		go func() {
			defer close(done)
			c.HastenNewObjects(t.Context(), c.want.Syncs)
		}()

		time.Sleep(time.Second)
		synctest.Wait()
		assert.Empty(t, c.reconcileRequests(), "Flux has not seen the source, and has reported on infra")

		c.set(source, "metadata.finalizers", []any{"finalizers.fluxcd.io"})
		<-done // apps never appears
		assert.Equal(t, []string{source.Name}, c.reconcileRequests())
	})
}
