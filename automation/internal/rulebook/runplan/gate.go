package runplan

import (
	"cmp"
	"strconv"
	"time"
)

// Gate is a command, an HTTP check or a Prometheus query that must succeed for a wave to start or to pass. It is
// stored in the run record, and so holds no secret.
type Gate struct {
	Name    string        `json:"name,omitempty"`
	Command []string      `json:"command,omitempty"`
	HTTP    string        `json:"http,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Before makes the gate run before the wave's first write, and not after its soak.
	Before     bool            `json:"before,omitempty"`
	Prometheus *PrometheusGate `json:"prometheus,omitempty"`
}

// NameAt returns the name of a wave's gate with an index. One without a name is named by its position.
func (g Gate) NameAt(index int) string { return cmp.Or(g.Name, strconv.Itoa(index+1)) }

// PrometheusGate has the fields of fleet.Prometheus, which documents them.
type PrometheusGate struct {
	URL      string        `json:"url"`
	Query    string        `json:"query"`
	Min      *float64      `json:"min,omitempty"`
	Max      *float64      `json:"max,omitempty"`
	Interval time.Duration `json:"interval,omitempty"`
	MaxGap   time.Duration `json:"maxGap,omitempty"`

	Token             GateReference            `json:"token,omitzero"`
	Username          string                   `json:"username,omitempty"`
	Password          GateReference            `json:"password,omitzero"`
	Headers           map[string]string        `json:"headers,omitempty"`
	SecretHeaders     map[string]GateReference `json:"secretHeaders,omitempty"`
	CA                GateReference            `json:"ca,omitzero"`
	ClientCertificate GateReference            `json:"clientCertificate,omitzero"`
	ClientKey         GateReference            `json:"clientKey,omitzero"`
}

// GateReference names the environment variable or the file that holds one of a gate's credentials.
type GateReference struct {
	Env  string `json:"env,omitempty"`
	File string `json:"file,omitempty"`
}

// GateResult is how one gate of a wave ended.
type GateResult struct {
	Name   string `json:"name"`
	Failed bool   `json:"failed,omitempty"`
	// Series are those of a Prometheus gate that came nearest to its limits, the nearest first.
	Series []Series `json:"series,omitempty"`
}

// Series is the course of a gate's metric on one cluster.
type Series struct {
	Cluster string `json:"cluster"`
	// Others counts the other clusters that have the same query, and so the same points.
	Others int `json:"others,omitempty"`
	// Points are in order of time.
	Points []Point `json:"points"`
}

// Point is one sample.
type Point struct {
	At    time.Time `json:"at"`
	Value float64   `json:"value"`
}

// WaveResult is what has happened to one wave of a run, apart from its clusters' steps.
type WaveResult struct {
	// ApprovedBy is who last approved it.
	ApprovedBy string `json:"approvedBy,omitempty"`
	// Gates are those that have run to a verdict.
	Gates []GateResult `json:"gates,omitempty"`
	// Passed is when it passed, if it has.
	Passed time.Time `json:"passed,omitzero"`
}
