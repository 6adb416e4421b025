package rulebook

import "maps"

// historyLimit bounds how many idempotency keys, rejected revisions and rolled-back revisions the state holds.
const historyLimit = 200

// KeyedRun is a run that was started with an idempotency key.
type KeyedRun struct {
	Run int `json:"run"`
	// Request is the run's Plan.Request.
	Request string `json:"request,omitempty"`
}

// recordRequest stores a new run's idempotency key and digest, by which a repeat of its request is recognized.
func (s *State) recordRequest(e Event) {
	maps.DeleteFunc(s.Keys, func(_ string, k KeyedRun) bool { return k.Run <= e.Run-historyLimit })
	if e.Plan.Key != "" {
		if s.Keys == nil {
			s.Keys = map[string]KeyedRun{}
		}
		s.Keys[e.Plan.Key] = KeyedRun{Run: e.Run, Request: e.Plan.Request}
	}
	if !e.Plan.Rollback && e.Plan.Request == "" {
		s.LastFleetDigest = e.Plan.Digest
	}
}
