// Package buildinfo identifies the running build of fluxfleet, whether it is a command or a library in another program.
package buildinfo

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
)

const module = "github.com/fluxfleet/fluxfleet"

// Version returns the module's version, or (devel) for a build that has none.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Replace == nil && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}

// ID identifies the build, and differs between any two builds whose code may differ. For a development build it
// includes the executable's modification time.
var ID = sync.OnceValue(func() string {
	version := Version()
	if version != "(devel)" && !strings.HasSuffix(version, "+dirty") {
		return version
	}
	path, _ := os.Executable()
	if program, err := os.Stat(path); err == nil {
		return fmt.Sprintf("%s-%x", version, program.ModTime().UnixNano())
	}
	return version
})
