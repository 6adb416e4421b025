// Command azure-lab runs a command, such as a shell, with the services that the pull agent needs: Git, Azurite,
// Bicep, and the stand-in for ARM. They stop when it ends.
package main

import (
	"context"
	"errors"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 || os.Args[1][0] == '-' {
		log.Fatal("usage: azure-lab COMMAND [ARGUMENT…]\n\nThe command gets LAB_DIR, in which repo is a working copy of LAB_GIT_URL, and LAB_CONTAINER_URL.")
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the terminal also sends the interrupt to the command
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, command []string) error {
	dir, err := os.MkdirTemp("", "fluxfleet-azure-lab-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := lab.StartLight(ctx, dir)
	if err != nil {
		return err
	}
	defer l.Close()
	azurite, err := l.StartAzurite(ctx)
	if err != nil {
		return err
	}
	cloud, err := l.NewCloud(azurite)
	if err != nil {
		return err
	}
	repo, err := l.Git.NewRepository(ctx, "repo", filepath.Join(dir, "repo"))
	if err != nil {
		return err
	}
	if err := azurite.CreateContainer(ctx, "agents"); err != nil {
		return err
	}
	env := map[string]string{
		"LAB_DIR": dir, "LAB_GIT_URL": repo.URL, "LAB_CONTAINER_URL": "https://lab.blob.core.windows.net/agents",
		"PATH": l.Bin() + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
	maps.Copy(env, cloud.Env)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = os.Environ()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd.Run()
}
