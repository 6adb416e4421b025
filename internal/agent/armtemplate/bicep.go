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
		return nil, fmt.Errorf("%s: what Bicep printed cannot be read: %w", file, err)
	}
	if built.TemplateJSON == "" {
		return nil, problem.List{{File: file, Message: "it is not for a template in the repository; let `using` name one, or leave the file out with --exclude"}}
	}
	return newTemplate(file, document{file, standardise(built.TemplateJSON), true}, &document{file, built.ParametersJSON, true})
}

// runBicep gives the compiler none of our environment, which a source could read.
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
	// Without the last, .NET wants ICU, which small images lack.
	bicep.Env, bicep.WaitDelay = []string{"HOME=" + home, "TMPDIR=" + home, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1"}, time.Second
	printed, err := bicep.Output()
	if failure, ran := errors.AsType[*exec.ExitError](err); ran {
		complaint := strings.ReplaceAll(string(failure.Stderr), l.root+string(filepath.Separator), "")
		if problems := diagnostics(complaint); len(problems) > 0 {
			return nil, problems
		}
		return nil, fmt.Errorf("%s: Bicep failed (%w): %.500s", file, cmp.Or(ctx.Err(), err), strings.TrimSpace(complaint))
	} else if err != nil {
		return nil, fmt.Errorf("%s needs the Bicep CLI (%w); install it, or name it with --bicep", file, err)
	}
	return printed, nil
}

var diagnostic = regexp.MustCompile(`(?m)^(.+?)\((\d+),\d+\) : Error (.+?)\r?$`)

func diagnostics(complaint string) (problems problem.List) {
	for _, match := range diagnostic.FindAllStringSubmatch(complaint, -1) {
		line, _ := strconv.Atoi(match[2])
		if strings.HasPrefix(match[3], "BCP190") {
			match[3] += " Let Bicep download it with --bicep-restore."
		}
		problems = append(problems, problem.Problem{File: match[1], Line: line, Message: match[3]})
	}
	return problems
}
