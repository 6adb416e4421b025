package helm

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm/render"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// releaseStatus holds the fields of a live HelmRelease that say what is installed.
type releaseStatus struct {
	Status struct {
		StorageNamespace string `json:"storageNamespace"`
		// LastAttemptedRevision is the version of the chart that was last tried.
		LastAttemptedRevision string `json:"lastAttemptedRevision"`
		// History has the latest version first.
		History []struct {
			Name         string `json:"name"`
			Namespace    string `json:"namespace"`
			Version      int    `json:"version"`
			Status       string `json:"status"`
			ChartName    string `json:"chartName"`
			ChartVersion string `json:"chartVersion"`
			ConfigDigest string `json:"configDigest"`
		} `json:"history"`
	} `json:"status"`
}

func statusOf(live *object.Manifest) releaseStatus {
	var status releaseStatus
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &status) // the API server has validated it
	return status
}

// baseline returns what is installed, or nil if that is not known. Helm's stored release can be compared only with
// a rendering for which every input is known.
func (r *release) baseline(ctx context.Context, mayUseStored bool) *version {
	var built *version
	if r.before != nil {
		if earlier, j := r.renderInputs(ctx, r.before); earlier.Err == nil {
			built = r.versionOf(ctx, r.before, earlier, j)
		}
	}
	doubt := r.doubt()
	if built != nil && doubt == "" {
		return built
	}
	if r.live != nil && mayUseStored {
		if stored := readInstalled(ctx, r.afterSide.Sources.Finder, r.live, r.capabilities); stored != nil {
			r.maskStored(stored, built)
			return stored
		}
	}
	if built != nil {
		r.unpredicted("may change more than is shown, since " + doubt)
	}
	return built
}

// doubt says why the cluster may not run what the earlier build renders to, or returns "".
func (r *release) doubt() string {
	switch {
	case r.before == nil:
		return ""
	case r.before.spec.Suspend:
		return "it was suspended"
	case r.before.chart.KeptWhile != "" && (r.after == nil || r.after.chart.KeptWhile != r.before.chart.KeptWhile):
		return "earlier edits to its chart arrive only with a new version"
	case r.live == nil:
		return ""
	}
	history := statusOf(r.live).Status.History
	if len(history) > 0 && (history[0].Status != "deployed" || history[0].ChartVersion != r.before.chart.Version) {
		return "the cluster runs another version of it"
	}
	return ""
}

// hasMovedOn reports whether the earlier build found a version of the chart that the cluster has not tried, as happens
// with a range. Build metadata is not compared, since that of a generated chart cannot be predicted.
func (r *release) hasMovedOn() bool {
	if r.before == nil || r.live == nil {
		return false
	}
	attempted, _, _ := strings.Cut(statusOf(r.live).Status.LastAttemptedRevision, "+")
	found, _, _ := strings.Cut(r.before.chart.Version, "+")
	return attempted != "" && attempted != found
}

// maskStored gives a stored release the masks of the earlier build, which may be nil, where the two agree. Elsewhere
// nothing shows where its secrets are. It also adds the objects that Helm does not store with the others.
func (r *release) maskStored(stored, built *version) {
	rendered := map[string]analysed{}
	if built != nil {
		for _, o := range built.objects {
			rendered[o.id()] = o
		}
	}
	mayHaveSecrets := len(r.after.secretTexts())+len(r.before.secretTexts()) > 0 || r.outcome.Release.MayHoldSecrets ||
		len(object.Spec[releaseSpec](r.live).ValuesFrom) > 0
	for i, o := range stored.objects {
		same, wasRendered := rendered[o.id()]
		masks := same.masks
		masks.HideOldValues = mayHaveSecrets
		if wasRendered {
			unexplained := differences(o.Manifest, same.Manifest)
			maps.DeleteFunc(unexplained, func(path string, _ bool) bool { return masks.Hidden.Covers(path) })
			masks.HideOldValues = mayHaveSecrets && len(unexplained) > 0
		} else if name := r.maskSecretTexts(object.NameOf(o.Manifest)); strings.Contains(name, redact.Masked) {
			masks.MaskedName = name
		}
		stored.objects[i].masks = masks
	}
	if built != nil {
		stored.objects = append(stored.objects, slices.DeleteFunc(built.objects, func(o analysed) bool { return !o.IsHook() && !o.IsFromCRDsFolder })...)
	}
}

func (r *release) maskSecretTexts(text string) string {
	return redact.Mask(text, append(r.after.secretTexts(), r.before.secretTexts()...))
}

// readInstalled returns the version of a release that Helm has stored in the cluster, or nil if it cannot be read.
func readInstalled(ctx context.Context, finder object.Finder, live *object.Manifest, capabilities render.Capabilities) *version {
	status := statusOf(live).Status
	if len(status.History) == 0 {
		return nil
	}
	latest := status.History[0]
	name := fmt.Sprintf("sh.helm.release.v1.%s.v%d", latest.Name, latest.Version)
	secret, err := finder.FindLive(ctx, object.Ref{Kind: "Secret", Namespace: status.StorageNamespace, Name: name})
	if err != nil {
		return nil
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(object.DataOf(secret)["release"])))
	if err != nil {
		return nil
	}
	var stored struct{ Manifest string }
	if err := json.NewDecoder(io.LimitReader(unzipped, render.MaxBytes)).Decode(&stored); err != nil {
		return nil
	}
	objects, err := render.ParseFile(name, stored.Manifest)
	if err != nil {
		return nil
	}

	installed := &version{target: target{latest.Name, latest.Namespace, status.StorageNamespace, latest.ChartName}}
	for _, o := range objects {
		render.Finish(o, render.Settings{Owner: object.RefOf(live), Namespace: latest.Namespace}, capabilities)
		installed.objects = append(installed.objects, analysed{Object: o})
	}
	return installed
}
