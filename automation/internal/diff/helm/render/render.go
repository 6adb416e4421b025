package render

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	helmutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/chart"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/folder"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

const (
	// renderTimeout limits one rendering of one chart.
	renderTimeout = time.Minute
	// MaxBytes limits its output.
	MaxBytes = 64 << 20

	hookAnnotation = "helm.sh/hook"
	// originAnnotation follows an object through the post-renderers.
	originAnnotation = "fluxfleet.io/template"
)

// Settings is everything about a release that goes into rendering its chart.
type Settings struct {
	// Owner is the HelmRelease. Name and Namespace are those of Helm's release.
	Owner           object.Ref
	Name, Namespace string
	Values          map[string]any

	PostRenderers       []folder.PostRenderer
	PostRendersHooks    bool
	Labels, Annotations map[string]string
}

// Job is one rendering of a chart.
type Job struct {
	Settings     Settings
	Capabilities Capabilities
	IsUpgrade    bool
	Revision     int
	SkipsSchema  bool
	// IsRepeat moves the clock, so that whatever depends on it differs from the first rendering.
	IsRepeat bool
}

// Result is the result of a job. It is shared between clusters, so nothing may change it.
type Result struct {
	Objects []Object
	// size is that of the templates' output.
	size int
	// Err is what Helm would report.
	Err error
	// UsesLookup says that a template asked for objects in the cluster, and got none.
	UsesLookup bool
	// NeedsCapabilities says that err may be due to the cluster's version or APIs.
	NeedsCapabilities bool
	// HasUncheckedSchema says that a schema refers to other documents, and was skipped.
	HasUncheckedSchema bool
}

// Object is one object of a rendering.
type Object struct {
	*object.Manifest
	// Origin identifies it among renderings with other values: its template, its kind and its number there.
	Origin string
	// IsFromCRDsFolder says that Helm does not template it, and never deletes it.
	IsFromCRDsFolder bool
}

func (r Object) annotation(key string) string {
	value, _, _ := unstructured.NestedString(r.Object, "metadata", "annotations", key)
	return value
}

// IsHook reports whether Helm creates it only while it installs, upgrades or tests the release.
func (r Object) IsHook() bool { return r.annotation(hookAnnotation) != "" }

// IsDeletedByHelm reports whether an object goes when it leaves its release, or when that is uninstalled.
func (r Object) IsDeletedByHelm() bool {
	return !r.IsFromCRDsFolder && !r.IsHook() && r.annotation("helm.sh/resource-policy") != "keep"
}

// renderAnew runs Helm's engine. That runs no program, and reads neither the cluster, DNS nor any file.
func (e *Engine) renderAnew(ctx context.Context, p *chart.Package, j Job) (result Result) {
	c, err := p.Load()
	if err != nil {
		return Result{Err: err}
	}
	if err := helmutil.ProcessDependencies(c, j.Settings.Values); err != nil {
		return Result{Err: err}
	}
	crds, err := e.crdsOf(c)
	if err != nil {
		return Result{Err: err}
	}
	// Helm installs these before it renders the templates.
	capabilities := j.Capabilities.With(ManifestsOf(crds))
	result.Objects = crds
	result.HasUncheckedSchema = dropRemoteSchemas(c) && !j.SkipsSchema

	options := common.ReleaseOptions{Name: j.Settings.Name, Namespace: j.Settings.Namespace, Revision: j.Revision, IsInstall: !j.IsUpgrade, IsUpgrade: j.IsUpgrade}
	forHelm := capabilities.forHelm()
	values, err := util.ToRenderValuesWithSchemaValidation(c, j.Settings.Values, options, forHelm, j.SkipsSchema)
	if err != nil {
		result.Err = err
		return result
	}
	required := c.Metadata.KubeVersion
	if required != "" && capabilities.KubeVersion != "" && !helmutil.IsCompatibleRange(required, forHelm.KubeVersion.String()) {
		result.Err = fmt.Errorf("the chart requires Kubernetes %s, and the cluster runs %s", required, capabilities.KubeVersion)
		return result
	}

	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	functions := &functions{ctx: ctx, isRepeat: j.IsRepeat}
	files, err := engine.Engine{CustomTemplateFuncs: functions.overrides()}.Render(c, values)
	result.UsesLookup = functions.usedLookup
	if err != nil {
		result.Err = errors.Join(functions.exceeded, err)
		result.NeedsCapabilities = mentionsCapabilities(c)
		return result
	}
	for _, text := range files {
		result.size += len(text)
	}
	if result.size > MaxBytes {
		result.Err = LimitError(fmt.Sprintf("it renders more than %d MiB", MaxBytes>>20))
		return result
	}
	templated, err := parseTemplates(files)
	if err == nil {
		templated, err = postRender(templated, j.Settings)
	}
	result.Err = err
	capabilities = capabilities.With(ManifestsOf(templated))
	for _, o := range templated {
		Finish(o, j.Settings, capabilities)
	}
	result.Objects = append(result.Objects, templated...)
	return result
}

// ManifestsOf returns the manifests of some objects.
func ManifestsOf(objects []Object) []*object.Manifest {
	var manifests []*object.Manifest
	for _, o := range objects {
		manifests = append(manifests, o.Manifest)
	}
	return manifests
}

func mentionsCapabilities(c *helmchart.Chart) bool {
	mentions := func(file *common.File) bool { return bytes.Contains(file.Data, []byte("Capabilities")) }
	return slices.ContainsFunc(c.Templates, mentions) || slices.ContainsFunc(c.Dependencies(), mentionsCapabilities)
}
