package gates

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
)

// patience is the timeout of a gate that is expected to use all of it.
const patience = 1500 * time.Millisecond

// history gives the values of a metric's series, for a query and a time since the start of the soak.
type history func(query string, age time.Duration) []float64

// serve answers range queries from a history. It stands in for Prometheus where a test needs a long past.
func (h history) serve(start time.Time) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		milliseconds := func(key string) int64 {
			seconds, _ := strconv.ParseFloat(r.FormValue(key), 64)
			return int64(math.Round(seconds * 1000))
		}
		from, to, step := milliseconds("start"), milliseconds("end"), milliseconds("step")
		if r.URL.Path != "/api/v1/query_range" || step <= 0 || to < from || (to-from)/step > 11000 {
			http.Error(w, `{"status": "error", "errorType": "bad_data", "error": "bad range"}`, http.StatusBadRequest)
			return
		}
		points := map[int][]string{}
		for at := from; at <= to; at += step {
			for n, value := range h(r.FormValue("query"), time.UnixMilli(at).Sub(start)) {
				points[n] = append(points[n], fmt.Sprintf(`[%.3f, "%g"]`, float64(at)/1000, value))
			}
		}
		var series []string
		for n := range len(points) {
			series = append(series, fmt.Sprintf(`{"metric": {"pod": "p%d"}, "values": [%s]}`, n, strings.Join(points[n], ",")))
		}
		fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "matrix", "result": [%s]}}`, strings.Join(series, ","))
	}
}

func healthy(string, time.Duration) []float64 { return []float64{0.5} }

// except is a healthy history in which the cluster us has other values for a while.
func except(from, until time.Duration, values ...float64) history {
	return func(query string, age time.Duration) []float64 {
		if strings.Contains(query, `"us"`) && age >= from && age < until {
			return values
		}
		return healthy(query, age)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// metricWave is a wave whose soak has just reached its end, with one gate that allows 0.1 to 1.
func metricWave(url string, start time.Time, soak time.Duration) (Wave, *runplan.PrometheusGate) {
	p := &runplan.PrometheusGate{URL: url, Query: `error_ratio{cluster="${cluster_name}"}`, Min: new(0.1), Max: new(1.0)}
	wave := newWave(runplan.Gate{Name: "errors", Prometheus: p})
	wave.Soak = soak
	wave.SoakStart = start
	return wave, p
}

// impatient returns a copy of a wave whose gate gives up soon.
func impatient(wave Wave) Wave {
	wave.Gates = slices.Clone(wave.Gates)
	wave.Gates[0].Timeout = patience
	return wave
}

func ago(age time.Duration) time.Time { return time.Now().Add(-age).Truncate(time.Millisecond) }

// inParallel runs subtests at once, however few processors there are. They mostly wait for a timeout.
func inParallel(t *testing.T, tests map[string]func(*testing.T)) {
	var group sync.WaitGroup
	for name, test := range tests {
		group.Go(func() { t.Run(name, test) })
	}
	group.Wait()
}

func TestAMetricIsJudgedOverTheWholeSoak(t *testing.T) {
	t.Parallel()
	const soak, minute, forever = 30 * time.Minute, time.Minute, time.Hour
	nan, inf := math.NaN(), math.Inf(1)
	tests := map[string]func(*testing.T){}
	for name, c := range map[string]struct {
		history history
		// want is empty for a pass. With isEarly, Sample fails as After does. Otherwise it is pending.
		want    string
		isEarly bool
	}{
		"within the limits":        {history: healthy},
		"at the limits":            {history: except(0, forever, 0.1, 1)},
		"bad only before the soak": {history: except(-forever, 0, 9)},
		"a late first scrape":      {history: except(0, 4*minute)},
		"a short gap of NaN":       {history: except(10*minute, 15*minute, nan)},
		"one spike":                {except(10*minute, 10*minute+15*time.Second, 0.5, 2), "returned 2 at .* above max 1$", true},
		"one dip":                  {except(10*minute, 11*minute, 0.5, 0), "returned 0 at .* below min 0.1$", true},
		"a spike beside NaN":       {except(10*minute, 11*minute, nan, 2), "above max 1", true},
		"infinity":                 {except(10*minute, 11*minute, inf), `returned \+Inf at .* above max 1`, true},
		"a spike since last step":  {except(soak+time.Second, forever, 2), "above max 1", true},
		"never any data":           {except(0, forever), "no data from .* longer than maxGap 5m0s; check its metric names", true},
		"a long gap":               {except(10*minute, 15*minute+15*time.Second), "no data from .* longer than maxGap", true},
		"one series NaN for long":  {except(10*minute, 20*minute, 0.5, nan), "NaN from .* divides by zero", true},
		"no data at the end":       {except(soak+time.Second, forever), "returned no data;", false},
		"NaN at the end":           {except(soak-minute, forever, 0.5, nan), "returned NaN;", false},
	} {
		tests[name] = func(t *testing.T) {
			start := ago(soak + 2*time.Second)
			wave, _ := metricWave(serve(t, c.history.serve(start)), start, soak)
			sampled, sampleErr := newChecker(t).Sample(t.Context(), wave)
			if len(sampled.Pending) > 0 {
				wave = impatient(wave)
			}
			result, err := newChecker(t).After(t.Context(), wave)
			if c.want == "" {
				require.NoError(t, sampleErr)
				require.NoError(t, err)
				assert.Empty(t, sampled.Pending)
				assert.Len(t, clustersOf(result), 2)
				return
			}
			want := "^the gate errors failed for cluster us: the query .*" + c.want
			assert.Regexp(t, want, failed(t, err).Error())
			_, err = json.Marshal(result)
			assert.NoError(t, err)
			if c.isEarly {
				assert.Regexp(t, want, failed(t, sampleErr).Error())
			} else {
				require.NoError(t, sampleErr)
				assert.Regexp(t, "cannot be judged yet for cluster us: .*"+c.want, strings.Join(sampled.Pending, "\n"))
			}
		}
	}
	inParallel(t, tests)
}

func TestInfinityIsNoPassWithOnlyAMinimum(t *testing.T) {
	t.Parallel()
	start := ago(time.Hour)
	wave, p := metricWave(serve(t, except(0, 2*time.Hour, math.Inf(1)).serve(start)), start, time.Hour)
	p.Max = nil
	_, err := newChecker(t).Sample(t.Context(), wave)
	assert.ErrorContains(t, err, "returned +Inf from")
}

func TestALongSoakMissesNoSpike(t *testing.T) {
	t.Parallel()
	const soak, step = 48 * time.Hour, 15 * time.Second
	// These are the last point of one request, and the first of the next.
	for _, spike := range []time.Duration{5999 * step, 6000 * step} {
		start := ago(soak)
		wave, _ := metricWave(serve(t, except(spike, spike+step, 2).serve(start)), start, soak)
		wave.Clusters = wave.Clusters[1:]
		result, err := newChecker(t).Sample(t.Context(), wave)

		at := start.Add(spike).UTC()
		assert.Equal(t, "query: error_ratio{cluster=\"us\"}\n"+at.Format(time.RFC3339)+`  2  {pod="p0"}`, failed(t, err).Output)
		require.Len(t, result.Series, 1)
		assert.LessOrEqual(t, len(result.Series[0].Points), MaxSeriesPoints)
		assert.Contains(t, result.Series[0].Points, runplan.Point{At: at, Value: 2})
	}
}

func TestAGateBeforeAWaveJudgesOnlyThePresent(t *testing.T) {
	t.Parallel()
	start := ago(time.Hour)
	wave, p := metricWave(serve(t, except(0, 30*time.Minute, 2).serve(start)), start, time.Hour)
	wave.Gates[0].Before = true
	_, err := newChecker(t).Before(t.Context(), wave)
	require.NoError(t, err)

	p.Max = new(0.2)
	_, err = newChecker(t).Before(t.Context(), wave)
	assert.ErrorContains(t, err, "above max 0.2")
	_, err = newChecker(t).After(t.Context(), wave)
	assert.NoError(t, err)
}

func TestAnUnusableResponseIsPendingAndFailsAtTheEnd(t *testing.T) {
	t.Parallel()
	start := ago(time.Minute)
	respond := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
	}
	withField := func(field string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			good := httptest.NewRecorder()
			history(healthy).serve(start)(good, r)
			fmt.Fprint(w, "{"+field+","+good.Body.String()[1:])
		}
	}
	tests := map[string]func(*testing.T){}
	for want, handler := range map[string]http.HandlerFunc{
		"502 Bad Gateway":              respond(502, "<html>"),
		"check the gate's credentials": respond(401, ""),
		"not as Prometheus does":       respond(200, `{"status": "success"}`),
		"could not run the query: x":   respond(422, `{"status": "error", "errorType": "execution", "error": "x"}`),
		"warns: store is down":         withField(`"warnings": ["store is down"]`),
		"the response is partial":      withField(`"isPartial": true`),
		"could not be reached":         func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		tests[want] = func(t *testing.T) {
			wave, _ := metricWave(serve(t, handler), start, time.Minute)
			wave = impatient(wave)
			result, err := newChecker(t).Sample(t.Context(), wave)
			require.NoError(t, err)
			assert.Contains(t, strings.Join(result.Pending, "\n"), want)
			_, err = newChecker(t).After(t.Context(), wave)
			assert.Contains(t, failed(t, err).Reason, want)
		}
	}
	tests["a hint is no warning"] = func(t *testing.T) {
		wave, _ := metricWave(serve(t, withField(`"warnings": ["PromQL info: metric might not be a counter"]`)), start, time.Minute)
		_, err := newChecker(t).After(t.Context(), wave)
		assert.NoError(t, err)
	}
	inParallel(t, tests)
}

func TestAnEndlessResponseIsCutOff(t *testing.T) {
	t.Parallel()
	wave, _ := metricWave(serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<20))
		}
	}), time.Time{}, 0)
	wave.Clusters = wave.Clusters[:1]
	result, err := newChecker(t).Sample(t.Context(), wave)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(result.Pending, "\n"), "larger than 16 MiB")
}

func TestTheLastSampleOutlastsAShortOutage(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	wave, p := metricWave(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		history(healthy).serve(time.Now())(w, r)
	}), time.Time{}, 0)
	p.Query = "max(error_ratio)"
	result, err := newChecker(t).After(t.Context(), wave)
	require.NoError(t, err)
	assert.EqualValues(t, 2, requests.Load(), "clusters with the same query share a request")
	assert.Len(t, clustersOf(result), 2)
}

func TestCredentialsReachOnlyTheServerAndNoError(t *testing.T) {
	t.Parallel()
	var redirected atomic.Bool
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { redirected.Store(true) })
	received := make(chan http.Header, 100)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		received <- r.Header
		w.Header().Set("Location", elsewhere)
		http.Error(w, fmt.Sprint("got ", r.Header["Authorization"], r.Header["X-Key"]), http.StatusTemporaryRedirect)
	})
	token, password := runplan.GateReference{Env: "T"}, runplan.GateReference{File: "password"}
	tests := map[string]func(*testing.T){}
	for name, signIn := range map[string]func(*runplan.PrometheusGate){
		"got [Bearer [secret]] [[secret]]": func(p *runplan.PrometheusGate) { p.Token = token },
		"got [[secret]] [[secret]]":        func(p *runplan.PrometheusGate) { p.Username, p.Password = "me", password },
	} {
		tests[name] = func(t *testing.T) {
			c := newChecker(t)
			c.Env["T"], c.Env["K"] = "tango-12345\n", "kilo-67890"
			writeFile(t, c, "password", "\ufeffhunter2\r\n")
			wave, p := metricWave(url, time.Time{}, 0)
			wave.Clusters = wave.Clusters[:1]
			p.Headers = map[string]string{"X-Scope-OrgID": "team-${cluster_name}"}
			p.SecretHeaders = map[string]runplan.GateReference{"X-Key": {Env: "K"}}
			signIn(p)
			_, err := c.After(t.Context(), impatient(wave))
			assert.ErrorContains(t, err, "redirects are not followed")
			assert.Equal(t, "query: error_ratio{cluster=\"eu\"}\n"+name, failed(t, err).Output)
		}
	}
	inParallel(t, tests)

	assert.False(t, redirected.Load())
	var authorizations []string
	for range len(received) {
		header := <-received
		assert.Equal(t, "team-eu", header.Get("X-Scope-OrgID"))
		assert.Equal(t, "kilo-67890", header.Get("X-Key"))
		authorizations = append(authorizations, header.Get("Authorization"))
	}
	slices.Sort(authorizations)
	assert.Equal(t, []string{"Basic bWU6aHVudGVyMg==", "Bearer tango-12345"}, slices.Compact(authorizations))
}

func TestAMissingCredentialFailsOnlyAtTheEnd(t *testing.T) {
	t.Parallel()
	const want = "the variable NO_SUCH_VARIABLE is not set or is empty"
	wave, p := metricWave(serve(t, history(healthy).serve(time.Now())), time.Now(), time.Minute)
	p.Token = runplan.GateReference{Env: "NO_SUCH_VARIABLE"}
	warnings, err := newChecker(t).Verify(t.Context(), wave)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(warnings, "\n"), want)
	result, err := newChecker(t).Sample(t.Context(), wave)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(result.Pending, "\n"), want)
	_, err = newChecker(t).After(t.Context(), wave)
	assert.Contains(t, failed(t, err).Reason, want)
}

func TestAnUnknownValueIsRefusedAndNeverPasses(t *testing.T) {
	t.Parallel()
	wave, p := metricWave(serve(t, history(healthy).serve(time.Now())), time.Now(), time.Minute)
	p.Query = `up{team="${team}"}`
	wave.Clusters[0].Values = map[string]string{"team": "shop"}
	_, err := newChecker(t).Verify(t.Context(), wave)
	require.ErrorIs(t, err, fleet.ErrInvalid)
	assert.ErrorContains(t, err, "wave prod, gate errors, cluster us: cluster us has no plain value or label for ${team}")
	_, err = newChecker(t).Sample(t.Context(), wave)
	assert.Equal(t, "us", failed(t, err).Cluster)
}

func TestMutualTLSWithAPrivateAuthority(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(history(healthy).serve(time.Now()))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	c := newChecker(t)
	writeFile(t, c, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	writeFile(t, c, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	wave, p := metricWave(server.URL, time.Time{}, 0)
	warnings := func() string {
		lines, err := c.Verify(t.Context(), wave)
		require.NoError(t, err)
		return strings.Join(lines, "\n")
	}

	assert.Contains(t, warnings(), "certificate")
	p.CA.File = "key.pem"
	assert.Contains(t, warnings(), "ca holds no PEM certificate")
	p.CA.File = "cert.pem"
	assert.Contains(t, warnings(), "could not be reached")
	p.ClientCertificate.File = "cert.pem"
	p.ClientKey.File = "key.pem"
	assert.Empty(t, warnings())
}

func TestSampleIntervalFollowsTheSoak(t *testing.T) {
	gates := []runplan.Gate{shell("true"), {Prometheus: &runplan.PrometheusGate{}}}
	for soak, want := range map[time.Duration]time.Duration{
		0: 0, 3 * time.Second: time.Second, time.Minute: 6 * time.Second, 10 * time.Minute: 15 * time.Second, time.Hour: 36 * time.Second, 48 * time.Hour: 5 * time.Minute,
	} {
		assert.Equal(t, want, SampleInterval(gates, soak), soak)
	}
	assert.Zero(t, SampleInterval(gates[:1], time.Hour))
}

// clustersOf returns the clusters for which a result has a series.
func clustersOf(result Result) (clusters []string) {
	for _, series := range result.Series {
		clusters = append(clusters, series.Clusters...)
	}
	return clusters
}

func TestTheRecordKeepsTheSeriesNearestToALimit(t *testing.T) {
	gate := runplan.Gate{Name: "errors", Prometheus: &runplan.PrometheusGate{Max: new(1.0)}}
	var targets []*target
	var verdicts []verdict
	for n, value := range []float64{0.1, 0.9, 0.2, 1.5, 0.3, 0.4, 0.5} {
		targets = append(targets, &target{clusters: []string{fmt.Sprint("c", n)}})
		verdicts = append(verdicts, verdict{points: []runplan.Point{{Value: 0}, {Value: value}}})
	}
	result := Result{Passed: []string{"ticket"}}
	result.addSeries(gate, targets, verdicts)

	recorded := result.Verdicts(&Error{Gate: "errors"})
	require.Len(t, recorded, 2)
	assert.Equal(t, runplan.GateResult{Name: "ticket"}, recorded[0])
	assert.True(t, recorded[1].Failed)
	var clusters []string
	for _, series := range recorded[1].Series {
		clusters = append(clusters, series.Cluster)
	}
	assert.Equal(t, []string{"c3", "c1", "c6", "c5", "c4"}, clusters)
}
