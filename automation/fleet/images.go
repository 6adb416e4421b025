package fleet

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/address"
	"github.com/fluxfleet/fluxfleet/internal/plural"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// maxClustersNamed is how many clusters an error names before it counts the rest.
const maxClustersNamed = 5

// pushTarget is the folder that an image automation commits to.
type pushTarget struct {
	repository, branch string
	// folder is a clean path that begins with /.
	folder string
}

// imageUpdater is a sync that commits image updates.
type imageUpdater struct {
	cluster, sync string
	target        pushTarget
}

// imageUpdateProblems reports the clusters, among the named ones, that would commit image updates to the
// same files. It groups the syncs by their outermost shared folder, to avoid comparing every pair.
func (f *Fleet) imageUpdateProblems(names []string) problem.List {
	updaters := f.imageUpdaters(names)
	owners := map[pushTarget]imageUpdater{}
	for _, u := range updaters {
		if _, taken := owners[u.target]; !taken {
			owners[u.target] = u
		}
	}
	var targets []pushTarget
	clustersAt := map[pushTarget][]string{}
	for _, u := range updaters {
		target := outermost(u.target, owners)
		if clustersAt[target] == nil {
			targets = append(targets, target)
		}
		clustersAt[target] = append(clustersAt[target], u.cluster)
	}

	var problems problem.List
	for _, target := range targets {
		// The owner's folder contains those of all the others, so it conflicts with each of them.
		owner := owners[target]
		others := slices.DeleteFunc(clustersAt[target], func(name string) bool { return name == owner.cluster })
		if len(others) == 0 {
			continue
		}
		clusters := slices.Concat([]string{owner.cluster}, slices.Compact(others))
		folder := cmp.Or(strings.TrimPrefix(target.folder, "/"), ".")
		problems.Add(problem.Path{"clusters", owner.cluster, "syncs", owner.sync, "imageUpdates"},
			"clusters %s would commit conflicting image updates to the folder %q on branch %s of %s; "+
				"keep imageUpdates on one cluster, and not in defaults or a group, or give each cluster its own path or pushBranch",
			plural.List(clusters, maxClustersNamed), folder, target.branch, target.repository)
	}
	return problems
}

// imageUpdaters returns the syncs of the named clusters that are known to commit, and where.
func (f *Fleet) imageUpdaters(names []string) []imageUpdater {
	var updaters []imageUpdater
	for _, name := range names {
		c := f.Clusters[name]
		if c.Traits().ImageObjectsInGit {
			// On AKS, imageUpdates only enables the controllers. The objects in Git decide what is committed.
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(c.Syncs)) {
			if target, known := pushTargetOf(key, c.Syncs[key]); known {
				updaters = append(updaters, imageUpdater{cluster: name, sync: key, target: target})
			}
		}
	}
	return updaters
}

// pushTargetOf returns where a sync commits, unless it commits nothing or its URL is a reference.
func pushTargetOf(name string, sync gitops.Sync) (target pushTarget, known bool) {
	git := sync.PushSource().Git
	if git == nil {
		return pushTarget{}, false
	}
	cloneURL, isLiteral := git.URL.(pulumi.String)
	if !isLiteral {
		return pushTarget{}, false
	}
	updates := gitops.Syncs{name: sync}.WithDefaults("")[name].ImageUpdates
	target = pushTarget{
		repository: repositoryOf(string(cloneURL)),
		branch:     cmp.Or(updates.PushBranch, updates.Branch),
		folder:     path.Clean("/" + updates.Path),
	}
	return target, target.repository != "" && target.branch != "" && !updates.Suspend
}

// repositoryOf returns a name for a repository that is the same for its HTTPS and SSH URLs. It is empty for
// a URL that is invalid, or that names a Kubernetes Service and so a different server in each cluster.
func repositoryOf(cloneURL string) string {
	normal, err := address.Git(cloneURL)
	if err != nil {
		return ""
	}
	u, err := url.Parse(normal)
	if err != nil || strings.HasSuffix(u.Hostname(), ".svc") || strings.HasSuffix(u.Hostname(), ".cluster.local") {
		return ""
	}
	host := u.Host
	switch u.Scheme + ":" + u.Port() {
	case "https:443", "http:80", "ssh:22":
		host = strings.TrimSuffix(host, ":"+u.Port())
	}
	repository := host + strings.TrimSuffix(u.Path, ".git")
	switch host {
	case "github.com", "gitlab.com", "bitbucket.org", "dev.azure.com":
		// These ignore letter case. Another server may not.
		return strings.ToLower(repository)
	}
	return repository
}

// outermost returns the target with the highest folder that contains the given one and has an owner.
func outermost(target pushTarget, owners map[pushTarget]imageUpdater) pushTarget {
	for above := target; above.folder != "/"; {
		above.folder = path.Dir(above.folder)
		if _, owned := owners[above]; owned {
			target = above
		}
	}
	return target
}
