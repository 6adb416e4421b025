package engine

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi/sdk/v3/go/auto"

	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

// Version implements Pulumi.
func (*CLI) Version() (string, error) {
	path, err := exec.LookPath("pulumi")
	if err != nil {
		return "", nil //nolint:nilerr // the first operation installs one
	}
	version, err := usableVersion(path)
	if err != nil {
		return "", err
	}
	return version.String(), nil
}

// minVersion is the oldest CLI that reads all the variables that we set. An older one ignores them silently:
// PULUMI_PARALLEL came with this version, and PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER shortly before.
const minVersion = "3.154.0"

// usableVersion returns the version of the pulumi on PATH, which is at path, unless it is too old.
func usableVersion(path string) (semver.Version, error) {
	const remedy = "upgrade it, or remove it from PATH, and fluxfleet will download one"
	version, err := versionOnPath(path)
	if err != nil {
		return version, fmt.Errorf("%w; %s", err, remedy)
	}
	if version.LT(semver.MustParse(minVersion)) {
		return version, fmt.Errorf("%s is %s, and fluxfleet needs %s or later; %s", path, version, minVersion, remedy)
	}
	return version, nil
}

// versions holds what each Pulumi binary has printed as its version. Starting one takes a tenth of a second.
var versions = scratch.Cache{Name: "pulumi-versions", MaxBytes: 1 << 20}

func versionOnPath(path string) (semver.Version, error) {
	key, isCacheable := identifyBinary(path)
	if isCacheable {
		if cached, isCached := versions.Get(key); isCached {
			return semver.Parse(string(cached))
		}
	}
	found, err := auto.NewPulumiCommand(nil)
	if err != nil {
		return semver.Version{}, err
	}
	if isCacheable {
		versions.Put(key, []byte(found.Version().String()))
	}
	return found.Version(), nil
}

// identifyBinary returns a key that changes whenever the file at path does. The result is false unless the file is
// Pulumi itself, because a version manager's shim stays the same while the version behind it changes.
func identifyBinary(path string) (key string, isPulumi bool) {
	build, err := buildinfo.ReadFile(path)
	if err != nil || build.Path != "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi" {
		return "", false
	}
	file, err := os.Stat(path)
	if err != nil {
		return "", false
	}
	return fmt.Sprintln(path, file.Size(), file.ModTime().UnixNano(), build), true
}

// minVersionForExclude is the oldest CLI that Update.Exclude is used with. The flag came with 3.158.0. Until this version, an
// excluded resource that the program did not register got no step, and so kept its dependencies on resources that were deleted.
const minVersionForExclude = "3.187.0"

func (e *project) CheckCanExclude(ctx context.Context) error {
	command, err := e.cli.command(ctx, e.config)
	if err != nil {
		return err
	}
	if command.version.LT(semver.MustParse(minVersionForExclude)) {
		return fmt.Errorf("updating only some of a cluster's syncs needs Pulumi %s or later, and %s is %s; upgrade it, or remove it from PATH",
			minVersionForExclude, command.path, command.version)
	}
	return nil
}
