package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/tests/lab/azure"
)

// GitHosts stands in for GitHub, GitLab and Azure DevOps. Under any owner, it serves the lab's repository of
// that name. GitHub and GitLab are public until SetToken is called. Azure DevOps requires that token or
// a managed identity's.
type GitHosts struct {
	arm *azure.ARM
	git *Git

	mu       sync.Mutex
	token    string
	statuses []CommitStatus
}

// CommitStatus is a commit status that a host accepted.
type CommitStatus struct{ Commit, Context, State string }

// SetToken makes every repository private, and revokes any earlier token.
func (h *GitHosts) SetToken(token string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.token = token
}

// Statuses returns every commit status accepted so far.
func (h *GitHosts) Statuses() []CommitStatus {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.statuses)
}

var (
	fetchPath = regexp.MustCompile(`/([\w-]+)(?:\.git)?(/info/refs|/git-upload-pack)$`)
	statusURL = regexp.MustCompile(`^(?:api\.github\.com/repos/[\w-]+/[\w-]+/statuses/|gitlab\.com/api/v4/projects/[\w-]+(?:%2F[\w-]+)+/statuses/|` +
		`dev\.azure\.com/[\w-]+/[\w-]+/_apis/git/repositories/[\w-]+/commits/)([0-9a-f]{40})(?:/statuses\?api-version=7\.1)?$`)
	statusStates = map[string][]string{
		"api.github.com": {"error", "failure", "pending", "success"},
		"gitlab.com":     {"pending", "running", "success", "failed", "canceled"},
		"dev.azure.com":  {"error", "failed", "pending", "succeeded"},
	}
)

func (h *GitHosts) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	token := h.token
	h.mu.Unlock()
	devOps := r.Host == "dev.azure.com"
	_, password, _ := r.BasicAuth()
	_, asIdentity := h.arm.Caller(r, strings.TrimSuffix(arm.DevOpsScope, "/.default"))
	signedIn := devOps && asIdentity || token != "" && password == token
	body, _ := io.ReadAll(r.Body)

	hasBearerToken := !devOps && token != "" && r.Header.Get("Authorization") == "Bearer "+token
	isPrivate := devOps || token != ""
	fetch := fetchPath.FindStringSubmatch(r.URL.Path)
	status := statusURL.FindStringSubmatch(r.Host + r.URL.RequestURI())

	switch {
	case status != nil && (signedIn || hasBearerToken):
		w.WriteHeader(h.acceptStatus(r.Host, status[1], body))
	case status != nil || isPrivate && !signedIn:
		http.Error(w, "sign in", http.StatusUnauthorized)
	case fetch == nil:
		http.NotFound(w, r)
	case devOps && r.Method == http.MethodPost && !bytes.Contains(body, []byte("multi_ack")):
		http.Error(w, "TF401041: The Git protocol sent is not as expected (Clients must support multi-ack.).", http.StatusBadRequest)
	default:
		target, _ := url.Parse(fmt.Sprintf("%s/%s.git%s?%s", h.git.HTTP, fetch[1], fetch[2], r.URL.RawQuery))
		r.Body = io.NopCloser(bytes.NewReader(body))
		(&httputil.ReverseProxy{ErrorLog: discardLog, Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = target }}).ServeHTTP(w, r)
	}
}

func (h *GitHosts) acceptStatus(host, commit string, body []byte) int {
	var status struct {
		State, Description string
		Context            json.RawMessage
	}
	_ = json.Unmarshal(body, &status)
	accepted := CommitStatus{Commit: commit, State: status.State}
	var parts struct{ Genre, Name string }
	if host != "dev.azure.com" {
		_ = json.Unmarshal(status.Context, &accepted.Context)
	} else if json.Unmarshal(status.Context, &parts) == nil {
		accepted.Context = parts.Genre + "/" + parts.Name
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	stillPending := host == "gitlab.com" && status.State == "pending" && len(h.statuses) > 0 && h.statuses[len(h.statuses)-1] == accepted
	if !slices.Contains(statusStates[host], status.State) || accepted.Context == "" || len(status.Description) > 140 || stillPending {
		return http.StatusBadRequest
	}
	h.statuses = append(h.statuses, accepted)
	return http.StatusCreated
}
