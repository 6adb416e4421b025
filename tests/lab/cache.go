package lab

import (
	"errors"
	"os"
	"testing"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// cacheKey encrypts the caches of the lab and of tests, so that neither creates a key in the user's configuration directory.
const cacheKey = "only-for-the-lab"

// init keeps every test that imports the lab out of the user's cache directory. A parallel test could not set the variables
// itself. The folder is removed by the first sweep after the tests have ended.
func init() {
	if isInherited := os.Getenv(scratch.KeyVariable) == cacheKey; isInherited || !testing.Testing() {
		return
	}
	dir, err := scratch.Dir("test-cache")
	if err == nil {
		err = errors.Join(os.Setenv(scratch.CacheVariable, dir), os.Setenv(scratch.KeyVariable, cacheKey))
	}
	if err != nil {
		panic(err)
	}
}
