package state

import (
	"slices"
	"time"
)

const (
	promotionFile = "promotion.json"
	maxRuns       = 200
)

// Promotion is the record of healthy commits that an environment publishes for later environments.
type Promotion struct {
	Header
	Environment string `json:"environment"`
	// Target is the target of the agent that writes this record. An agent with another target may not write it.
	Target string `json:"target"`
	Runs   []Run  `json:"runs"`
}

// Run records how long a commit has been healthy in an environment.
type Run struct {
	Commit string    `json:"commit"`
	Began  time.Time `json:"began"`
	// HealthySeconds is how long the commit has been observed healthy since it was last unhealthy.
	HealthySeconds float64 `json:"healthySeconds"`
	// Seen is when the commit was last observed healthy. It is zero while the commit is unhealthy.
	Seen time.Time `json:"seen,omitzero"`
	// Content is equal for commits that deploy the same templates and parameters in this environment.
	Content string `json:"content"`
}

// HealthyFor returns HealthySeconds as a duration.
func (r Run) HealthyFor() time.Duration {
	return time.Duration(r.HealthySeconds * float64(time.Second))
}

// activeRuns returns the most recent runs that have this content. All of them count as still running, so that a
// stream of commits to other folders does not stop each of them from finishing its soak.
func (s *State) activeRuns(content string) []Run {
	first := len(s.Runs)
	for first > 0 && s.Runs[first-1].Content == content {
		first--
	}
	return s.Runs[first:]
}

// ObserveHealthy adds the time since the previous observation to the soak time. A gap longer than maxGap is not
// added, because no agent was checking health during it.
func (s *State) ObserveHealthy(commit, content string, now time.Time, maxGap time.Duration) {
	active := s.activeRuns(content)
	if len(active) == 0 || active[len(active)-1].Commit != commit {
		s.Runs = slices.DeleteFunc(s.Runs, func(r Run) bool { return r.Commit == commit })
		s.Runs = append(s.Runs[max(0, len(s.Runs)-maxRuns+1):], Run{Commit: commit, Began: now, Content: content})
		active = s.activeRuns(content)
	}
	for i := range active {
		r := &active[i]
		if !r.Seen.IsZero() && now.Sub(r.Seen) <= maxGap {
			r.HealthySeconds += max(0, now.Sub(r.Seen).Seconds())
		}
		r.Seen = now
	}
}

// ObserveUnhealthy resets the soak time.
func (s *State) ObserveUnhealthy(content string) {
	active := s.activeRuns(content)
	for i := range active {
		active[i].HealthySeconds = 0
		active[i].Seen = time.Time{}
	}
}

// Soaked reports whether a run has been healthy for long enough to be promoted.
func (r Run) Soaked(soak time.Duration) bool { return !r.Seen.IsZero() && r.HealthyFor() >= soak }
