package agentstate

import (
	"slices"
	"time"
)

const (
	promotionFile = "promotion.json"
	mostRuns      = 200
)

// Promotion is what an environment tells those after it.
type Promotion struct {
	Header
	Environment string `json:"environment"`
	// Target is that of the agent that writes here. Any other is refused.
	Target string `json:"target"`
	Runs   []Run  `json:"runs"`
}

// Run is a commit's stay in an environment.
type Run struct {
	Commit string    `json:"commit"`
	Began  time.Time `json:"began"`
	// HealthySeconds is how long it has been seen healthy since it last was not.
	HealthySeconds float64 `json:"healthySeconds"`
	// Seen is when it was last seen healthy. It is zero while it is not.
	Seen time.Time `json:"seen,omitzero"`
	// Content is the same for commits that deploy the same here.
	Content string `json:"content"`
}

// HealthyFor returns HealthySeconds as a duration.
func (r Run) HealthyFor() time.Duration {
	return time.Duration(r.HealthySeconds * float64(time.Second))
}

// running returns the last runs, as long as they have this content. They are all still running, so that a
// stream of commits to other folders does not keep each from soaking.
func (s *State) running(content string) []Run {
	first := len(s.Runs)
	for first > 0 && s.Runs[first-1].Content == content {
		first--
	}
	return s.Runs[first:]
}

// SeeHealthy credits the time since the last look, unless that is longer than gap: nobody saw it.
func (s *State) SeeHealthy(commit, content string, now time.Time, gap time.Duration) {
	if running := s.running(content); len(running) == 0 || running[len(running)-1].Commit != commit {
		s.Runs = slices.DeleteFunc(s.Runs, func(r Run) bool { return r.Commit == commit })
		s.Runs = append(s.Runs[max(0, len(s.Runs)-mostRuns+1):], Run{Commit: commit, Began: now, Content: content})
	}
	for i, running := 0, s.running(content); i < len(running); i++ {
		if r := &running[i]; !r.Seen.IsZero() && now.Sub(r.Seen) <= gap {
			r.HealthySeconds += max(0, now.Sub(r.Seen).Seconds())
		}
		running[i].Seen = now
	}
}

// SeeUnhealthy starts the time afresh.
func (s *State) SeeUnhealthy(content string) {
	for i, running := 0, s.running(content); i < len(running); i++ {
		running[i].HealthySeconds, running[i].Seen = 0, time.Time{}
	}
}

// Soaked reports whether a run is fit to be promoted.
func (r Run) Soaked(soak time.Duration) bool { return !r.Seen.IsZero() && r.HealthyFor() >= soak }
