package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// maxTiles is the most clusters that a wave lists by name. A larger wave is drawn as a map.
const maxTiles = 24

// OverviewPage is a fleet's first page. What needs a decision comes first.
type OverviewPage struct {
	Page
	Status           *rollout.Status
	States           map[rollout.ClusterState]int
	Freshness        Freshness
	Freeze           Controls
	Freezes          []FreezeNotice
	BackgroundErrors []string
	Runs             []RunCard
	Failing          Causes
	Waves            []WaveColumn
	Syncs            []SyncRow
	Versions         []VersionRow
	// Find is the text that the clusters are searched for.
	Find string
}

// Freshness says how recent the clusters' health is.
type Freshness struct {
	Checked, Total int
	// Oldest is the time of the oldest check.
	Oldest time.Time
}

// FreezeNotice is a freeze, with the control that lifts it.
type FreezeNotice struct {
	rollout.Freeze
	Controls Controls
}

// WaveColumn is a wave with its clusters.
type WaveColumn struct {
	overview.Wave
	Size   int
	States map[rollout.ClusterState]int
	// Clusters are those that match the search. IsMap says that they are too many to name.
	Clusters []rollout.ClusterStatus
	IsMap    bool
}

// VersionRow is the versions of Flux or of a chart, with a list for each wave.
type VersionRow struct {
	Name  string
	Waves [][]string
}

// NewOverviewPage returns the overview. positions may be nil.
func NewOverviewPage(p Page, fleet *overview.Overview, positions *rollout.Positions, backgroundErrors []string) OverviewPage {
	status := fleet.Status
	page := OverviewPage{
		Page: p, Status: status, States: CountStates(status.Clusters), Freshness: freshnessOf(status.Clusters), Freeze: Controls{p.freezeControl()},
		BackgroundErrors: backgroundErrors, Failing: newCauses(filter(status.Clusters, isFailing)), Find: strings.TrimSpace(p.Query.Get("find")),
		Syncs: newSyncRows(fleet, positions), Versions: newVersionRows(fleet.Waves, positions),
	}
	for _, freeze := range status.Freezes {
		page.Freezes = append(page.Freezes, FreezeNotice{Freeze: freeze, Controls: Controls{p.unfreezeControl(freeze, status)}})
	}
	for index, run := range fleet.Runs {
		isLatest := index == 0 && len(status.Runs) == 0
		if run.Ended.IsZero() || run.State == rollout.Failed || run.State == rollout.Aborted || isLatest {
			page.Runs = append(page.Runs, p.newRunCard(run, status.Version))
		}
	}
	for _, wave := range fleet.Waves {
		page.Waves = append(page.Waves, newWaveColumn(wave, status.Clusters, page.Find))
	}
	return page
}

// Title says what needs attention, for the browser's tab.
func (p OverviewPage) Title() string {
	var parts []string
	if p.Failing.Count > 0 {
		parts = append(parts, fmt.Sprint(p.Failing.Count, " failing"))
	}
	if run := p.Status.Run; run != nil {
		parts = append(parts, "Run "+run.ID+" "+label(run.State))
	}
	return strings.Join(parts, " · ")
}

// Unlisted returns the clusters that have left the fleet file.
func (p OverviewPage) Unlisted() Causes {
	return newCauses(filter(p.Status.Clusters, func(c rollout.ClusterStatus) bool { return c.State == rollout.Unlisted }))
}

func freshnessOf(clusters []rollout.ClusterStatus) Freshness {
	var f Freshness
	for _, c := range clusters {
		if c.State == rollout.Unlisted {
			continue
		}
		f.Total++
		if c.CheckedAt.IsZero() {
			continue
		}
		f.Checked++
		if f.Oldest.IsZero() || c.CheckedAt.Before(f.Oldest) {
			f.Oldest = c.CheckedAt
		}
	}
	return f
}

func newWaveColumn(wave overview.Wave, all []rollout.ClusterStatus, find string) WaveColumn {
	members := filter(all, func(c rollout.ClusterStatus) bool { return c.Wave == wave.Name })
	column := WaveColumn{Wave: wave, Size: len(members), States: CountStates(members)}
	column.Clusters = filter(members, func(c rollout.ClusterStatus) bool { return matches(c, strings.ToLower(find)) })
	column.IsMap = len(column.Clusters) > maxTiles && find == ""
	return column
}

// matches reports whether a text is part of a cluster's name, is its state, or begins one of its revisions.
func matches(c rollout.ClusterStatus, text string) bool {
	const shortestHash = 7
	for _, revision := range c.Revisions {
		if len(text) >= shortestHash && strings.HasPrefix(strings.TrimPrefix(revision, "sha256:"), text) {
			return true
		}
	}
	return strings.Contains(strings.ToLower(c.Name), text) || string(c.State) == text
}

func newVersionRows(waves []overview.Wave, positions *rollout.Positions) []VersionRow {
	if positions == nil {
		return nil
	}
	var rows []VersionRow
	for _, version := range slices.Concat(positions.Flux, positions.Charts) {
		column := slices.IndexFunc(waves, func(wave overview.Wave) bool { return wave.Name == version.Wave })
		if column < 0 || version.Version == "" {
			continue
		}
		if len(rows) == 0 || rows[len(rows)-1].Name != version.Name {
			rows = append(rows, VersionRow{Name: version.Name, Waves: make([][]string, len(waves))})
		}
		cells := rows[len(rows)-1].Waves
		if !slices.Contains(cells[column], version.Version) {
			cells[column] = append(cells[column], version.Version)
		}
	}
	return rows
}
