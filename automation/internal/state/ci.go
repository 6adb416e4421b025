package state

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

// ciVariables are set in a CI job. Most systems set the first, and each of the others is of one that does not: Azure
// Pipelines, CodeBuild and TeamCity.
var ciVariables = []string{"CI", "TF_BUILD", "CODEBUILD_BUILD_ID", "TEAMCITY_VERSION"}

// jobFolderVariables name the folders that a CI system makes for a job, and empties or discards afterwards.
var jobFolderVariables = []string{
	"GITHUB_WORKSPACE", "RUNNER_TEMP", "PIPELINE_WORKSPACE", "AGENT_TEMPDIRECTORY", "CI_PROJECT_DIR", "CODEBUILD_SRC_DIR", "BITBUCKET_CLONE_DIR",
	"CIRCLE_WORKING_DIRECTORY", "BUILDKITE_BUILD_CHECKOUT_PATH", "WORKSPACE", // the last is Jenkins's
}

// ciVariable returns the variable which says that this is a CI job, or "". The first that has a value decides, so
// CI=false overrides the others.
func (b *Backend) ciVariable() string {
	for _, name := range ciVariables {
		switch strings.ToLower(b.env.Get(name)) {
		case "":
		case "0", "false":
			return ""
		default:
			return name
		}
	}
	return ""
}

// checkCI refuses, in a CI job, state that the next job or a person would not find.
func (b *Backend) checkCI() error {
	variable := b.ciVariable()
	if variable == "" {
		return nil
	}
	var problems problem.List
	recordDir := b.recordFolder(b.fleet.Record)
	switch {
	case b.fleet.Backend == "":
		problems.Add(nil, "%s is set, and state in %s would vanish with the runner; name a backend, such as s3://bucket, or file://PATH for a folder that is kept",
			variable, localFolder)
	case b.isInJobFolder(b.stateDir) && !b.hasStacks(): // stacks in it show that the pipeline restores it
		problems.Add(problem.Path{"backend"}, "%s is set, and state in %s would vanish with the runner; name a bucket, or a folder outside the job's workspace that is kept",
			variable, b.stateDir)
	case b.fleet.Record == "" && !b.holdsRecord():
		problems.Add(problem.Path{"backend"}, "%s is set, and this backend cannot hold the run record, which would vanish with the runner; add a place for it, such as `record: s3://bucket`",
			variable)
	case b.fleet.Record != "" && (b.isInJobFolder(recordDir) || isBelow(filepath.Dir(b.localDir), recordDir)):
		problems.Add(problem.Path{"record"}, "%s is set, and a run record in %s would vanish with the runner; name a bucket, or a folder outside the job's workspace that is kept",
			variable, recordDir)
	}
	if b.isService() && b.fleet.Organization == "" {
		problems.Add(problem.Path{"backend"}, "%s is set, and the pipeline's token would decide whose stacks are used; add organization, "+
			"which for an existing fleet is the owner that `pulumi stack ls --all` shows", variable)
	}
	return problems.Err()
}

// isInJobFolder reports whether a path is in a folder that belongs to the job.
func (b *Backend) isInJobFolder(path string) bool {
	return slices.ContainsFunc(jobFolderVariables, func(name string) bool {
		folder := b.env.Get(name)
		return folder != "" && isBelow(textfile.Abs("", folder), path) // CircleCI's begins with ~
	})
}

// isBelow reports whether a path is a folder or lies in it. It is false if either is empty.
func isBelow(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return folder != "" && path != "" && err == nil && filepath.IsLocal(relative)
}
