// Package view turns what the portal knows into web pages. It decides what a page says, and reads nothing itself.
//
// A fleet's pages are all in one folder, so their links to each other are plain names.
package view

import (
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/internal/plural"
	"github.com/fluxfleet/fluxfleet/internal/webpage"
)

//go:embed templates portal.css
var files embed.FS

// The pages.
var (
	Index    = parse[IndexPage]("index")
	Overview = parse[OverviewPage]("overview")
	Run      = parse[RunPage]("run")
	Cluster  = parse[ClusterPage]("cluster")
	Plan     = parse[PlanPage]("plan")
	History  = parse[HistoryPage]("history")
	Error    = parse[Page]("error")
)

func parse[T any](name string) webpage.Page[T] {
	functions := template.FuncMap{
		"tone": tone, "label": label, "short": short, "count": plural.Count, "join": strings.Join, "fold": fold, "duration": duration,
		"names": newNames, "minus": func(a, b int) int { return a - b },
	}
	return webpage.MustParse[T](files, functions, "templates/parts/*.html", "templates/"+name+".html")
}

// Stylesheet serves the styles that the portal adds to the shared ones.
func Stylesheet(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "portal.css") }

// Page is what every page knows of its request.
type Page struct {
	// Name is the page's path below its fleet's, and Query its parameters. After a failed form, those include the form's fields.
	Name  string
	Query url.Values
	// Fleet is empty on a page that is not about one fleet.
	Fleet                  string
	User                   string
	IsOperator, IsApprover bool
	// Failure is the error of the request.
	Failure error
}

// URL returns the relative URL of one of a fleet's pages.
func URL(page string, query url.Values) string {
	return strings.TrimSuffix("./"+page+"?"+query.Encode(), "?")
}

// FleetSummary is one fleet in the list of fleets. The API serves it, so a JSON name must never change.
type FleetSummary struct {
	Name string       `json:"name"`
	Run  *rollout.Run `json:"run,omitempty"`
	// Runs are all the open runs, oldest first.
	Runs []rollout.Run `json:"runs,omitempty"`
	// Clusters counts the clusters by state.
	Clusters map[rollout.ClusterState]int `json:"clusters"`
	// Error says why the fleet's run record cannot be read.
	Error string `json:"error,omitempty"`
}

// IndexPage lists the fleets.
type IndexPage struct {
	Page
	Fleets []FleetSummary
}

// CountStates counts clusters by their states.
func CountStates(clusters []rollout.ClusterStatus) map[rollout.ClusterState]int {
	counts := map[rollout.ClusterState]int{}
	for _, c := range clusters {
		counts[c.State]++
	}
	return counts
}
