package main

import (
	_ "embed"
	"html/template"
	"log"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

//go:embed page.html
var pageHTML string

var pageTemplate = template.Must(template.New("page").Parse(pageHTML))

// page is the data of page.html.
type page struct {
	Contexts []string
	Requests []request
	// Input is what the form shows. TeamError and ClusterError say what is wrong with its fields.
	Input                   request
	TeamError, ClusterError string
	// Failure is an error that is not the input's fault.
	Failure string
	// Changed is the request that the page confirms, if any. IsRequested is false if it was withdrawn.
	Changed     *request
	IsRequested bool
}

// check returns a page with the errors in a request's fields, and whether there are none.
func (s *site) check(input request) (p page, isValid bool) {
	p.Input = input
	if !teamName.MatchString(input.Team) {
		p.TeamError = "Use 1 to 30 lower-case letters, digits and hyphens. Begin with a letter, and do not end with a hyphen."
	}
	if !slices.Contains(s.contexts, input.Context) {
		p.ClusterError = "Choose one of the listed clusters."
	}
	return p, p.TeamError == "" && p.ClusterError == ""
}

func (s *site) showPage(w http.ResponseWriter, r *http.Request) {
	var p page
	changed := request{Team: r.FormValue("team"), Context: r.FormValue("cluster")}
	if _, isValid := s.check(changed); isValid {
		p.Changed = &changed
	}
	s.render(w, http.StatusOK, p)
}

// submit saves or withdraws a request. It then redirects, so that reloading the confirmation repeats nothing.
func (s *site) submit(w http.ResponseWriter, r *http.Request) {
	input := request{Team: strings.TrimSpace(r.FormValue("team")), Context: r.FormValue("cluster")}
	p, isValid := s.check(input)
	if !isValid {
		s.render(w, http.StatusBadRequest, p)
		return
	}
	change := s.save
	if r.Form.Has("withdraw") {
		change = s.withdraw
	}
	if err := change(input); err != nil {
		log.Print(err)
		p.Failure = "The change could not be saved. Try again, or ask the platform team to check the site's log."
		s.render(w, http.StatusInternalServerError, p)
		return
	}
	http.Redirect(w, r, "/?"+url.Values{"team": {input.Team}, "cluster": {input.Context}}.Encode(), http.StatusSeeOther)
}

func (s *site) render(w http.ResponseWriter, status int, p page) {
	teams, err := s.teamsByContext()
	if err != nil {
		log.Print(err)
		status = http.StatusInternalServerError
		p.Failure = "The requests could not be read. Try again, or ask the platform team to check the site's log."
		p.Changed = nil
	}
	p.Contexts = s.contexts
	for _, context := range s.contexts {
		for _, team := range teams[context] {
			p.Requests = append(p.Requests, request{Team: team, Context: context})
		}
	}
	p.IsRequested = p.Changed != nil && slices.Contains(p.Requests, *p.Changed)

	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
	w.WriteHeader(status)
	if err := pageTemplate.Execute(w, p); err != nil {
		log.Print(err)
	}
}
