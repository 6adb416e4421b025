package lab

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"
)

// startTimeout is generous, since a busy machine starts many servers at once.
const startTimeout = 3 * time.Minute

var discardLog = log.New(io.Discard, "", 0)

// process is a server that the lab runs.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// spawn starts a tool in a folder, which also holds its log. It inherits only GOGC from the environment.
func (l *Lab) spawn(dir, tool string, env []string, args ...string) (*process, error) {
	p := &process{cmd: exec.Command(filepath.Join(l.Bin(), tool), args...), log: filepath.Join(dir, tool+".log"), exited: make(chan struct{})}
	output, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p.cmd.Dir = dir
	p.cmd.Stdout, p.cmd.Stderr = output, output
	p.cmd.Env = append(env, "HOME="+dir, "TMPDIR="+dir, "AWS_EC2_METADATA_DISABLED=true", "GOGC="+os.Getenv("GOGC"))
	dieWithParent(p.cmd)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // the log says why
		close(p.exited)
	}()
	return p, nil
}

// stop kills the server. Nothing in the lab has state that needs a graceful shutdown.
func (p *process) stop() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// await waits until the server is ready.
func (p *process) await(ctx context.Context, ready func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !ready() {
		select {
		case <-p.exited:
			return fmt.Errorf("the server exited; see %s", p.log)
		case <-ctx.Done():
			return fmt.Errorf("%w; see %s", ctx.Err(), p.log)
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}

func respondsOK(ctx context.Context, client *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Ports come from below the system's ephemeral range, so no connection takes one before its server starts.
const firstPort, portCount = 12000, 20000

var portsTried, portOffset = new(atomic.Int64), rand.Int64N(portCount)

func freeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+(portOffset+portsTried.Add(1))%portCount)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}
