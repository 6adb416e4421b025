package predict

import (
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// listChanges merges what is applied with what is deleted. An object that is both is listed once, as recreated.
func (p *predictor) listChanges() {
	var changes []change.Object
	indexOf := map[string]int{}
	waiting := map[*object.Manifest]int{}
	for _, k := range p.Built.Kustomizations {
		if k.AwaitsResume {
			waiting[k.Manifest] = 0
		}
	}
	for _, a := range p.applies {
		if a.differs && a.AwaitsResume {
			waiting[a.By]++
		} else if a.differs {
			indexOf[object.IDOf(a.Manifest)] = len(changes)
			changes = append(changes, a.change)
		}
	}
	for _, release := range p.releases {
		index, isListed := indexOf[object.IDOf(release.Release.Manifest)]
		if !isListed && release.Chart != nil {
			index = len(changes)
			indexOf[object.IDOf(release.Release.Manifest)] = index
			changes = append(changes, change.Named(change.Update, release.Release.DisplayName()))
		}
		if release.Chart != nil {
			changes[index].Chart = release.Chart
		}
		for _, rendered := range release.Changes {
			rendered.HelmRelease = qualifiedName(release.Release)
			indexOf[rendered.HelmRelease+" "+rendered.String()] = len(changes)
			changes = append(changes, rendered)
		}
	}
	for _, d := range p.result.Deletions {
		if _, awaitsResume := waiting[d.cause]; awaitsResume {
			waiting[d.cause]++
			continue
		}
		deleted := d.change()
		index, isListed := indexOf[d.id]
		if d.HelmRelease != "" {
			index, isListed = indexOf[d.HelmRelease+" "+d.DisplayName]
		}
		if !isListed || !d.ComesBack {
			changes = append(changes, deleted)
			continue
		}
		deleted.Fields = changes[index].Fields
		deleted.Images = changes[index].Images
		deleted.Chart = changes[index].Chart
		changes[index] = deleted
	}
	for i := range changes {
		changes[i].MapText(p.hashes.Replace)
	}
	p.result.Changes = changes
	for _, k := range p.Built.Kustomizations {
		if waiting[k.Manifest] > 0 {
			p.warn("%s was suspended by hand; the changes that wait until it is resumed are checked, but not shown: %d", k.DisplayName(), waiting[k.Manifest])
		}
	}
}

// qualifiedName returns the masked NAMESPACE/NAME of an object.
func qualifiedName(b object.Built) string {
	_, name, _ := strings.Cut(b.DisplayName(), " ")
	return name
}
