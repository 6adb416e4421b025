package window

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // for machines and containers that have no zone database
	"unicode"

	"github.com/robfig/cron/v3"
)

func (r Rule) expression() string { return cmp.Or(r.Allow, r.Deny) }

func (r Rule) key() string {
	if r.Allow != "" {
		return "allow"
	}
	return "deny"
}

// parse returns a rule's period, or else its problems, without their Index.
func parse(rule Rule) (*period, []Problem) {
	var problems []Problem
	report := func(key string, err error) {
		if err != nil {
			problems = append(problems, Problem{Key: key, Message: err.Error()})
		}
	}

	var spec *cron.SpecSchedule
	var err error
	if (rule.Allow == "") == (rule.Deny == "") {
		report("", errors.New(`a window needs either allow or deny, with a cron expression such as "0 9 * * MON-THU"; set exactly one`))
	} else {
		spec, err = parseCron(rule.expression())
		report(rule.key(), err)
	}
	report("duration", checkDuration(rule.Duration))
	zone, err := loadZone(rule.TimeZone)
	report("timeZone", err)
	if len(problems) > 0 {
		return nil, problems
	}
	return newPeriod(rule.Allow != "", spec, rule.Duration, zone), nil
}

func parseCron(expression string) (*cron.SpecSchedule, error) {
	expression = strings.TrimSpace(expression)
	// The parser would let this prefix override timeZone, and panics if nothing follows it.
	if strings.HasPrefix(expression, "TZ=") || strings.HasPrefix(expression, "CRON_TZ=") {
		return nil, fmt.Errorf("%q names a time zone; remove that prefix, and set timeZone instead", expression)
	}
	schedule, err := cron.ParseStandard(expression)
	if err != nil {
		return nil, fmt.Errorf("%q is not a cron expression (%w); write minute, hour, day of the month, month and day of the week "+
			`(SUN-SAT or 0-6), such as "0 9 * * MON-THU" or "0 0 * * SAT,SUN"`, expression, err)
	}
	spec, hasFixedTimes := schedule.(*cron.SpecSchedule)
	if !hasFixedTimes {
		return nil, fmt.Errorf(`%q does not say at which times the window starts; use a cron expression, such as "0 */6 * * *"`, expression)
	}
	return spec, nil
}

func checkDuration(duration time.Duration) error {
	switch {
	case duration <= 0:
		return errors.New("a window needs a duration above zero; say how long it lasts, such as duration: 7h")
	case duration > MaxDuration:
		return fmt.Errorf("a window can last at most %dh (%d days); shorten it, or let it start on more days", MaxDuration/time.Hour, MaxDuration/day)
	case duration%time.Minute != 0:
		return fmt.Errorf("%s is not a whole number of minutes; use a duration such as 90m or 7h", duration)
	}
	return nil
}

func loadZone(name string) (*time.Location, error) {
	const remedy = "use a name such as timeZone: Europe/Berlin or timeZone: UTC"
	if name == "" {
		return nil, errors.New("a window needs a time zone; " + remedy)
	}
	// IANA names begin with a capital. A machine's zone folder also holds its own files, such as localtime.
	if name == "Local" || !unicode.IsUpper(rune(name[0])) {
		return nil, fmt.Errorf("%q is not the IANA name of a time zone; %s", name, remedy)
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("unknown time zone %q; %s", name, remedy)
	}
	return zone, nil
}
