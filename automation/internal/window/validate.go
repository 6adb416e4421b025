package window

import (
	"fmt"
	"slices"
	"time"
)

const (
	// MaxRules is the most rules that a Schedule may have.
	MaxRules = 32
	// MaxDuration is the longest Duration of a Rule.
	MaxDuration = 90 * day
)

// WholeSchedule is the Index of a Problem that no single rule causes.
const WholeSchedule = -1

// Problem is one reason why a Schedule is invalid.
type Problem struct {
	// Index is the rule's position in the schedule, or WholeSchedule.
	Index int
	// Key is the JSON name of the rule's field. It is empty if the problem is in no single field.
	Key string
	// Message gives the cause, followed by the remedy.
	Message string
}

// Validate returns the problems of a schedule: invalid rules, and rules that can have no effect in the five years
// after now.
func (s Schedule) Validate(now time.Time) []Problem {
	if len(s) > MaxRules {
		message := fmt.Sprintf("a wave can have at most %d windows; combine some with lists and ranges, such as \"0 9,14 * * MON-THU\"", MaxRules)
		return []Problem{{Index: WholeSchedule, Message: message}}
	}

	var problems []Problem
	var periods, denies []*period
	for i, rule := range s {
		p, found := parse(rule)
		if p != nil && !p.everStarts(now) {
			message := fmt.Sprintf("%q matches no date, so this window never starts; check its day of the month and its month", rule.expression())
			found = append(found, Problem{Key: rule.key(), Message: message})
		}
		for _, problem := range found {
			problem.Index = i
			problems = append(problems, problem)
		}
		periods = append(periods, p)
		if p != nil && !p.allows {
			denies = append(denies, p)
		}
	}
	if len(problems) > 0 {
		return problems
	}

	if firstOpenMinute(denies, now).IsZero() {
		return []Problem{{Index: WholeSchedule, Message: "the deny windows cover all times, so this wave would never open; shorten or remove one"}}
	}
	for i, p := range periods {
		if p.allows && firstOpenMinute(slices.Concat(denies, []*period{p}), now).IsZero() {
			message := "this window never opens, because deny windows cover all of it and a deny wins; move it, or shorten the deny"
			problems = append(problems, Problem{Index: i, Key: "allow", Message: message})
		}
	}
	return problems
}

// everStarts reports whether the period starts within searchYears.
func (p *period) everStarts(now time.Time) bool {
	limit := now.AddDate(searchYears, 0, 0)
	for date := now.UTC(); date.Before(limit); date = date.Add(day) {
		if p.startsOn(date) {
			return p.starts.Sign() != 0
		}
	}
	return false
}
