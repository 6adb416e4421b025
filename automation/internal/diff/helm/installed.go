package helm

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// releaseStatus holds the fields of a live HelmRelease that say what is installed.
type releaseStatus struct {
	Status struct {
		StorageNamespace string `json:"storageNamespace"`
		// History has the latest version first.
		History []struct {
			Name         string `json:"name"`
			Namespace    string `json:"namespace"`
			Version      int    `json:"version"`
			ChartName    string `json:"chartName"`
			ChartVersion string `json:"chartVersion"`
		} `json:"history"`
	} `json:"status"`
}

func statusOf(live *object.Manifest) releaseStatus {
	var status releaseStatus
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &status) // the API server has validated it
	return status
}

// readInstalled returns the version of a release that Helm has stored in the cluster, or nil if it cannot be read.
// It is the baseline for a release that no earlier build has.
func readInstalled(ctx context.Context, finder object.Finder, live *object.Manifest, capabilities Capabilities) *version {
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
	if err := json.NewDecoder(io.LimitReader(unzipped, maxRenderedBytes)).Decode(&stored); err != nil {
		return nil
	}
	objects, err := parseFile(name, stored.Manifest)
	if err != nil {
		return nil
	}

	installed := &version{
		isStored: true,
		target:   target{latest.Name, latest.Namespace, status.StorageNamespace, latest.ChartName},
	}
	for _, o := range objects {
		finish(o, settings{Owner: object.RefOf(live), Namespace: latest.Namespace}, capabilities)
		installed.objects = append(installed.objects, analysed{rendered: o})
	}
	return installed
}
