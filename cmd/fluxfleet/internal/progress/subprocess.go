package progress

import (
	"io"
	"os"
	"time"
)

// drainTimeout bounds the wait for output from a process that a gate command left running.
const drainTimeout = time.Second

// SubprocessOutput returns the writer to give to subprocesses, and a function that waits for their
// remaining output.
//
// On a terminal the writer is a pipe whose content is printed above the live view. The Printer itself
// would not do: for a writer that is not a file, os/exec fails a command that leaves a background
// process, such as a port-forward, holding its output open.
func (p *Printer) SubprocessOutput() (_ io.Writer, drain func(), _ error) {
	if p.screen.terminal == nil {
		return p.screen.out, func() {}, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(p, reader) // it ends with an error if drain has to close the reader
	}()
	drain = func() {
		writer.Close()
		select {
		case <-copied:
		case <-time.After(drainTimeout):
		}
		reader.Close()
		<-copied
	}
	return writer, drain, nil
}
