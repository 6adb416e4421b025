package ownership

import (
	"io"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestAReadThatMeetsACheckpointIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		readAfter := func(failures int) error {
			_, err := retryRead(func() (map[string]storedResource, error) {
				if failures == 0 {
					return nil, nil
				}
				failures--
				return nil, io.EOF
			})
			return err
		}
		assert.NoError(t, readAfter(3))
		assert.ErrorIs(t, readAfter(1000), io.EOF)
	})
}
