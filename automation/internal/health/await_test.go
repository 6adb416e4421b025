package health

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// scripted returns a check that gives the reports in turn and then repeats the last, and counts its calls.
func scripted(reports ...Report) (check Check, calls *int) {
	calls = new(int)
	return func(context.Context) Report {
		*calls++
		return reports[min(*calls, len(reports))-1]
	}, calls
}

func TestAwaitStopsAtHealthOrAConfirmedFailure(t *testing.T) {
	healthy := Report{Verdict: Healthy}
	waiting := Report{Verdict: Progressing, Message: "a"}
	unreadable := Report{Verdict: Unknown, Message: "a"}
	failedA := Report{Verdict: Unhealthy, Message: "a"}
	failedB := Report{Verdict: Unhealthy, Message: "b"}

	for name, reports := range map[string][]Report{
		"healthy at once":                          {healthy},
		"healthy after progress":                   {waiting, waiting, healthy},
		"an unreadable cluster is retried":         {unreadable, unreadable, healthy},
		"a failure seen once is not believed":      {failedA, healthy},
		"a failure seen twice is final":            {waiting, failedA, failedA},
		"different failures do not confirm":        {failedA, failedB, failedB},
		"the two sightings must follow each other": {failedA, waiting, failedA, failedA},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				check, calls := scripted(reports...)
				assert.Equal(t, reports[len(reports)-1], Await(t.Context(), check, time.Hour, nil))
				assert.Equal(t, len(reports), *calls)
			})
		})
	}
}

func TestAwaitBacksOffAndReturnsTheLastReportAtTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waiting := Report{Verdict: Progressing, Message: "is reconciling"}
		start := time.Now()
		var times []time.Duration
		report := Await(t.Context(), func(context.Context) Report {
			times = append(times, time.Since(start))
			return waiting
		}, 5*time.Minute, nil)

		assert.Equal(t, waiting, report)
		last := len(times) - 1
		assert.Less(t, times[last-1], 5*time.Minute)
		assert.GreaterOrEqual(t, times[last], 5*time.Minute)
		assert.Equal(t, 20*time.Millisecond, times[1])
		assert.Equal(t, 3*time.Second, times[last]-times[last-1])
	})
}

func TestAwaitReturnsTheCauseOfACancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errors.New("interrupted"))
		defer cancel()
		start := time.Now()
		check, _ := scripted(Report{Verdict: Progressing})

		assert.Equal(t, Report{Verdict: Unknown, Message: "interrupted"}, Await(ctx, check, time.Hour, nil))
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

func TestAwaitReportsEachLastingCauseOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		check := func(context.Context) Report {
			switch elapsed := time.Since(start); {
			case elapsed < time.Second:
				return Report{Verdict: Progressing, Message: "brief"}
			case elapsed >= 10*time.Second && elapsed < 20*time.Second:
				return Report{Verdict: Progressing, Message: "second"}
			default:
				return Report{Verdict: Progressing, Message: "first"}
			}
		}
		var progress []string
		Await(t.Context(), check, time.Minute, func(r Report) { progress = append(progress, r.Message) })
		assert.Equal(t, []string{"first", "second"}, progress)
	})
}

func TestOnlyAQuickCheckThatFindsNoFailureIsRepeatedQuickly(t *testing.T) {
	const quick, slow = time.Millisecond, 300 * time.Millisecond
	assert.Equal(t, 20*time.Millisecond, interval(Progressing, quick, quick))
	assert.Equal(t, 100*time.Millisecond, interval(Progressing, slow, slow))
	assert.Equal(t, 100*time.Millisecond, interval(Unhealthy, quick, quick))
	assert.Equal(t, 100*time.Millisecond, interval(Unknown, quick, quick))
}
