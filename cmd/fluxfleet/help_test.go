package main

import (
	"testing"

	"github.com/fluxfleet/fluxfleet/tests/commandline"
)

func TestEveryDocumentedCommandLineParses(t *testing.T) {
	commandline.ParseAllShown(t, new(app).rootCommand)
}

func TestReleasedFlagsAreKept(t *testing.T) { commandline.KeepReleasedFlags(t, new(app).rootCommand()) }
