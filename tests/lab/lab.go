// Package lab runs real Kubernetes control planes, Flux controllers and Pulumi on one machine, with
// no containers, and with Git, OCI, chart and release servers around them. Everything listens on loopback.
//
// Its stand-ins are the kubelet, helm-controller, source-watcher, Pulumi's Go language host, and the clouds
// with their providers.
package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
	"github.com/fluxfleet/fluxfleet/tests/lab/azure"
)

// Lab holds the servers that all of its clusters share.
type Lab struct {
	// Dir holds the lab's files.
	Dir string
	// Git serves the repositories.
	Git *Git
	// Registry is the host and port of an OCI registry, which speaks plain HTTP.
	Registry string

	// ARM is the stand-in for Azure. It maps an Azure DevOps repository to the lab's repository of the same name.
	ARM *azure.ARM
	// AWS is the stand-in for AWS. A light lab has none.
	AWS *AWS

	armURL   string
	tools    *Tools
	etcd     string
	releases string
	charts   string

	mu       sync.Mutex
	cleanups []func()
}

// Start starts the shared servers in a folder, after installing any tool that is missing.
func Start(ctx context.Context, dir string) (_ *Lab, err error) {
	l := &Lab{Dir: dir}
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	if l.tools, err = InstallTools(ctx); err != nil {
		return nil, err
	}
	releases, err := l.releaseServer(ctx)
	if err != nil {
		return nil, err
	}
	l.releases = l.serve(releases)
	l.Registry = strings.TrimPrefix(l.serve(registry.New(registry.Logger(discardLog))), "http://")
	l.charts = l.serve(http.FileServer(http.Dir(filepath.Join(dir, chartsFolder))))
	l.startARM()
	if l.AWS, err = StartAWS(ctx, dir); err != nil {
		return nil, err
	}
	l.onClose(l.AWS.Stop)
	if err := l.startGit(); err != nil {
		return nil, err
	}
	if err := l.startEtcd(ctx); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Lab) startARM() {
	l.ARM = azure.New()
	if dir := os.Getenv("FLUXFLEET_CONFORMANCE_DIR"); dir != "" {
		l.ARM.Types = &azure.Types{Dir: filepath.Join(dir, "arm-flux")}
	}
	unauthorized := l.serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	l.ARM.DevOps = func(repository string, signedIn bool) string {
		if !signedIn {
			return unauthorized + "/" + repository
		}
		return l.Git.HTTP + "/" + repository
	}
	l.armURL = l.serve(l.ARM)
}

// Close stops everything that the lab started, including its clusters.
func (l *Lab) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
	l.cleanups = nil
}

func (l *Lab) onClose(cleanup func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cleanups = append(l.cleanups, cleanup)
}

func (l *Lab) serve(handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	l.onClose(server.Close)
	return server.URL
}

// Env returns the variables that point programs at the lab, and keep them from reaching anything outside it.
// The tools' folder, Bin, also belongs on PATH.
func (l *Lab) Env() map[string]string {
	env := map[string]string{
		release.URLVariable:         l.releases,
		scratch.CacheVariable:       filepath.Join(l.Dir, "cache"),
		scratch.KeyVariable:         cacheKey,
		"PULUMI_HOME":               filepath.Join(l.Dir, "pulumi"),
		"LAB_PROGRAM_CACHE":         filepath.Join(l.Dir, "cache", "programs"),
		"PULUMI_SKIP_UPDATE_CHECK":  "true",
		"AWS_EC2_METADATA_DISABLED": "true",

		"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
	}
	maps.Copy(env, azure.Env(l.armURL))
	if l.AWS != nil {
		maps.Copy(env, l.AWS.Env())
	}
	return env
}

// Bin returns the folder that holds the tools.
func (l *Lab) Bin() string { return l.tools.Bin }

// Enter sets the lab's environment variables, including PATH, in this process.
func (l *Lab) Enter() error {
	env := l.Env()
	env["PATH"] = l.Bin() + string(os.PathListSeparator) + os.Getenv("PATH")
	// These cannot be turned off with an empty value.
	errs := []error{os.Unsetenv("AWS_PROFILE"), os.Unsetenv("AWS_DEFAULT_PROFILE")}
	for name, value := range env {
		errs = append(errs, os.Setenv(name, value))
	}
	return errors.Join(errs...)
}

func (l *Lab) startEtcd(ctx context.Context) error {
	l.etcd = "http://" + freeAddress()
	peer := "http://" + freeAddress()
	etcd, err := l.spawn(l.Dir, "etcd", nil,
		"--data-dir", filepath.Join(l.Dir, "etcd"), "--listen-client-urls", l.etcd, "--advertise-client-urls", l.etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer, "--unsafe-no-fsync")
	if err != nil {
		return err
	}
	l.onClose(etcd.stop)
	if err := etcd.await(ctx, func() bool { return respondsOK(ctx, http.DefaultClient, l.etcd+"/health") }); err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	return nil
}
