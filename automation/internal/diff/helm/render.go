package helm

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
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

const (
	// renderTimeout and maxRenderedBytes limit one rendering of one chart.
	renderTimeout    = time.Minute
	maxRenderedBytes = 64 << 20

	hookAnnotation = "helm.sh/hook"
	// originAnnotation follows an object through the post-renderers.
	originAnnotation = "fluxfleet.io/template"
)

// job is one rendering of a chart.
type job struct {
	Settings     settings
	Capabilities Capabilities
	IsUpgrade    bool
	Revision     int
	SkipsSchema  bool
	// IsRepeat moves the clock, so that whatever depends on it differs from the first rendering.
	IsRepeat bool
}

// rendering is the result of a job. It is shared between clusters, so nothing may change it.
type rendering struct {
	objects []rendered
	// size is that of the templates' output.
	size int
	// err is what Helm would report.
	err error
	// usesLookup says that a template asked for objects in the cluster, and got none.
	usesLookup bool
	// needsCapabilities says that err may be due to the cluster's version or APIs.
	needsCapabilities bool
	// hasUncheckedSchema says that a schema refers to other documents, and was skipped.
	hasUncheckedSchema bool
}

// rendered is one object of a rendering.
type rendered struct {
	*object.Manifest
	// origin identifies it among renderings with other values: its template, its kind and its number there.
	origin string
	// isFromCRDsFolder says that Helm does not template it, and never deletes it.
	isFromCRDsFolder bool
}

func (r rendered) annotation(key string) string {
	value, _, _ := unstructured.NestedString(r.Object, "metadata", "annotations", key)
	return value
}

func (r rendered) isHook() bool { return r.annotation(hookAnnotation) != "" }

// renderAnew runs Helm's engine. That runs no program, and reads neither the cluster, DNS nor any file.
func (r *Renderer) renderAnew(ctx context.Context, p *chart.Package, j job) (result rendering) {
	c, err := p.Load()
	if err != nil {
		return rendering{err: err}
	}
	if err := helmutil.ProcessDependencies(c, j.Settings.Values); err != nil {
		return rendering{err: err}
	}
	crds, err := r.crdsOf(c)
	if err != nil {
		return rendering{err: err}
	}
	// Helm installs these before it renders the templates.
	capabilities := j.Capabilities.With(manifestsOf(crds))
	result.objects = crds
	result.hasUncheckedSchema = dropRemoteSchemas(c) && !j.SkipsSchema

	options := common.ReleaseOptions{Name: j.Settings.Name, Namespace: j.Settings.Namespace, Revision: j.Revision, IsInstall: !j.IsUpgrade, IsUpgrade: j.IsUpgrade}
	forHelm := capabilities.forHelm()
	values, err := util.ToRenderValuesWithSchemaValidation(c, j.Settings.Values, options, forHelm, j.SkipsSchema)
	if err != nil {
		result.err = err
		return result
	}
	required := c.Metadata.KubeVersion
	if required != "" && capabilities.KubeVersion != "" && !helmutil.IsCompatibleRange(required, forHelm.KubeVersion.String()) {
		result.err = fmt.Errorf("the chart requires Kubernetes %s, and the cluster runs %s", required, capabilities.KubeVersion)
		return result
	}

	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	functions := &functions{ctx: ctx, isRepeat: j.IsRepeat}
	files, err := engine.Engine{CustomTemplateFuncs: functions.overrides()}.Render(c, values)
	result.usesLookup = functions.usedLookup
	if err != nil {
		result.err = errors.Join(functions.exceeded, err)
		result.needsCapabilities = mentionsCapabilities(c)
		return result
	}
	for _, text := range files {
		result.size += len(text)
	}
	if result.size > maxRenderedBytes {
		result.err = limitError(fmt.Sprintf("it renders more than %d MiB", maxRenderedBytes>>20))
		return result
	}
	templated, err := parseTemplates(files)
	if err == nil {
		templated, err = postRender(templated, j.Settings)
	}
	result.err = err
	capabilities = capabilities.With(manifestsOf(templated))
	for _, o := range templated {
		finish(o, j.Settings, capabilities)
	}
	result.objects = append(result.objects, templated...)
	return result
}

func manifestsOf(objects []rendered) []*object.Manifest {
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
