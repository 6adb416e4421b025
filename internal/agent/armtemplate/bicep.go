package armtemplate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

const compileTimeout = 5 * time.Minute

// ErrModuleDownload is matched, in addition to problem.ErrInvalid, when Bicep could not download a module from a
// registry. Loading the same files again may succeed.
var ErrModuleDownload = errors.New("a Bicep module could not be downloaded")

// moduleDownloadError is a list of problems that also matches ErrModuleDownload.
type moduleDownloadError struct{ problems problem.List }

func (e moduleDownloadError) Error() string { return e.problems.Error() }

func (e moduleDownloadError) Unwrap() []error { return []error{e.problems, ErrModuleDownload} }

func (l *loader) compile(ctx context.Context, file string) (document, error) {
	printed, err := l.runBicep(ctx, "build", file)
	return document{file, string(printed), true}, err
}

func (l *loader) compileParameters(ctx context.Context, file string) (*Template, error) {
	printed, err := l.runBicep(ctx, "build-params", file)
	if err != nil {
		return nil, err
	}
	var built struct{ ParametersJSON, TemplateJSON string }
	if err := json.Unmarshal(printed, &built); err != nil {
		return nil, fmt.Errorf("%s: parsing Bicep's output: %w", file, err)
	}
	if built.TemplateJSON == "" {
		return nil, problem.List{{File: file, Message: "the file does not refer to a template in the repository; name one in its `using` statement, or skip the file with --exclude"}}
	}
	return newTemplate(file, document{file, standardise(built.TemplateJSON), true}, &document{file, built.ParametersJSON, true})
}

// runBicep runs the compiler without the agent's environment variables, which a Bicep file could otherwise read.
func (l *loader) runBicep(ctx context.Context, command, file string) ([]byte, error) {
	home, err := scratch.Dir("bicep")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(home)
	ctx, cancel := context.WithTimeout(ctx, compileTimeout)
	defer cancel()
	bicep := exec.CommandContext(ctx, cmp.Or(l.Bicep, "bicep"), command, filepath.Join(l.root, file), "--stdout")
	if !l.Restore {
		bicep.Args = append(bicep.Args, "--no-restore")
	}
	// Without the last variable, .NET requires the ICU library, which small images lack.
	bicep.Env = []string{"HOME=" + home, "TMPDIR=" + home, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1"}
	bicep.WaitDelay = time.Second
	printed, err := bicep.Output()
	if err == nil {
		return printed, nil
	}
	failure, ran := errors.AsType[*exec.ExitError](err)
	if !ran {
		return nil, fmt.Errorf("%s needs the Bicep CLI (%w); install it, or give its path with --bicep", file, err)
	}
	stderr := strings.ReplaceAll(string(failure.Stderr), l.root+string(filepath.Separator), "")
	if diagnosed := parseDiagnostics(stderr); diagnosed != nil {
		return nil, diagnosed
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return nil, fmt.Errorf("%s: Bicep failed (%w): %.500s", file, err, strings.TrimSpace(stderr))
}

var diagnostic = regexp.MustCompile(`(?m)^(.+?)\((\d+),\d+\) : Error (.+?)\r?$`)

// Bicep's diagnostic codes.
const (
	moduleNotRestored   = "BCP190"
	moduleRestoreFailed = "BCP192"
)

// parseDiagnostics returns the errors in Bicep's output as problems, or nil if there are none.
func parseDiagnostics(stderr string) error {
	var problems problem.List
	downloadFailed := false
	for _, match := range diagnostic.FindAllStringSubmatch(stderr, -1) {
		line, _ := strconv.Atoi(match[2])
		message := match[3]
		switch {
		case strings.HasPrefix(message, moduleNotRestored):
			message += " Let Bicep download it with --bicep-restore."
		case strings.HasPrefix(message, moduleRestoreFailed):
			downloadFailed = true
		}
		problems = append(problems, problem.Problem{File: match[1], Line: line, Message: message})
	}
	if downloadFailed {
		return moduleDownloadError{problems}
	}
	return problems.Err()
}
