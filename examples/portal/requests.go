package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// request asks for a team's workloads on a cluster. It is stored as an empty file, requests/CONTEXT/TEAM.
type request struct{ Team, Context string }

var teamName = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,28}[a-z0-9])?$`)

func (s *site) folder(context string) string { return filepath.Join(s.dir, "requests", context) }

func (s *site) save(r request) error {
	if err := os.MkdirAll(s.folder(r.Context), 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.folder(r.Context), r.Team), nil, 0o644)
}

// withdraw deletes a request. Its folder stays, which keeps the cluster in the fleet, so that a run can remove the last sync.
func (s *site) withdraw(r request) error {
	err := os.Remove(filepath.Join(s.folder(r.Context), r.Team))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// teamsByContext returns the teams, sorted, of each cluster that has ever had a request.
func (s *site) teamsByContext() (map[string][]string, error) {
	teams := map[string][]string{}
	for _, context := range s.contexts {
		files, err := os.ReadDir(s.folder(context))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		teams[context] = nil
		for _, file := range files {
			if !file.IsDir() && teamName.MatchString(file.Name()) {
				teams[context] = append(teams[context], file.Name())
			}
		}
	}
	return teams, nil
}

// checkFolders checks that each context has a folder of its own, also on a file system that ignores case.
func checkFolders(contexts []string) error {
	folderOf := func(context string) string {
		return strings.ToLower(filepath.Clean(context)) + string(filepath.Separator)
	}
	for _, context := range contexts {
		if !filepath.IsLocal(context) || filepath.Clean(context) == "." {
			return fmt.Errorf("the context %q cannot be the name of a folder", context)
		}
		for _, other := range contexts {
			if other != context && strings.HasPrefix(folderOf(other), folderOf(context)) {
				return fmt.Errorf("the contexts %q and %q would share a folder of requests", context, other)
			}
		}
	}
	return nil
}
