// Command pulumi-language-go is a stand-in for Pulumi's Go language host, which cannot be built from
// a Go module. It builds a program and runs it with the variables that the Go SDK reads.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/pulumi/pulumi/sdk/v3/go/common/constant"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/rogpeppe/go-internal/lockedfile"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

type host struct {
	pulumirpc.UnimplementedLanguageRuntimeServer
	engine string
}

func main() {
	log.SetOutput(os.Stderr) // Pulumi's SDK has turned it off
	handle, err := rpcutil.ServeWithOptions(rpcutil.ServeOptions{Init: func(server *grpc.Server) error {
		pulumirpc.RegisterLanguageRuntimeServer(server, host{engine: os.Args[len(os.Args)-1]})
		return nil
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(handle.Port)
	if err := <-handle.Done; err != nil {
		log.Fatal(err)
	}
}

func (host) GetPluginInfo(context.Context, *emptypb.Empty) (*pulumirpc.PluginInfo, error) {
	return &pulumirpc.PluginInfo{}, nil
}

func (host) GetRequiredPackages(context.Context, *pulumirpc.GetRequiredPackagesRequest) (*pulumirpc.GetRequiredPackagesResponse, error) {
	return &pulumirpc.GetRequiredPackagesResponse{}, nil
}

// build compiles the program in a folder, and returns its path. Each folder's program stays in the lab's
// cache, so Go links it again only when it has changed.
func build(ctx context.Context, dir string) (string, error) {
	cache := os.Getenv("LAB_PROGRAM_CACHE")
	if cache == "" {
		return "", errors.New("LAB_PROGRAM_CACHE is not set; source the lab's env.sh")
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	binary := filepath.Join(cache, fmt.Sprintf("%.6x", sha256.Sum256([]byte(dir))))
	unlock, err := lockedfile.MutexAt(binary + ".lock").Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, ".")
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return binary, nil
}

func (h host) Run(ctx context.Context, request *pulumirpc.RunRequest) (*pulumirpc.RunResponse, error) {
	dir := request.GetInfo().GetProgramDirectory()
	binary, err := build(ctx, dir)
	if err != nil {
		return &pulumirpc.RunResponse{Error: fmt.Sprintf("building the program: %v", err)}, nil
	}

	config, _ := json.Marshal(request.GetConfig()) // strings always encode
	secretKeys, _ := json.Marshal(request.GetConfigSecretKeys())
	program := exec.CommandContext(ctx, binary)
	program.Dir = dir
	program.Env = os.Environ()
	program.Stdout, program.Stderr = os.Stdout, os.Stderr
	for name, value := range map[string]string{
		pulumi.EnvOrganization:        request.GetOrganization(),
		pulumi.EnvProject:             request.GetProject(),
		pulumi.EnvPulumiRootDirectory: request.GetInfo().GetRootDirectory(),
		pulumi.EnvStack:               request.GetStack(),
		pulumi.EnvConfig:              string(config),
		pulumi.EnvConfigSecretKeys:    string(secretKeys),
		pulumi.EnvParallel:            fmt.Sprint(request.GetParallel()),
		pulumi.EnvDryRun:              fmt.Sprint(request.GetDryRun()),
		pulumi.EnvMonitor:             request.GetMonitorAddress(),
		pulumi.EnvEngine:              h.engine,
	} {
		program.Env = append(program.Env, name+"="+value)
	}
	err = program.Run()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && exit.ExitCode() == constant.ExitStatusLoggedError {
		return &pulumirpc.RunResponse{Bail: true}, nil
	}
	if err != nil {
		return &pulumirpc.RunResponse{Error: err.Error()}, nil //nolint:nilerr // the protocol carries a program's failure in the response
	}
	return &pulumirpc.RunResponse{}, nil
}
