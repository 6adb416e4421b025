package helm

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/chart"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm/render"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// inputs is what one side of a comparison gives Helm for one release.
type inputs struct {
	release object.Built
	spec    releaseSpec
	chart   *chart.Package
	real    render.Settings
	// twin is real with every secret scrambled. It is nil if there are no secrets.
	twin *render.Settings
	// gaps say why Flux may render the chart with other values.
	gaps []string
	// readsCluster says that some values come from an object that no manifest defines, or would if it existed.
	readsCluster bool
	// chartText returns the text of the chart. A word that is not in it means nothing to the chart.
	chartText func() string
}

func (s Side) inputs(ctx context.Context, charts *chart.Store, release object.Built) (*inputs, error) {
	release = s.withLiveSecrets(ctx, release)
	in := &inputs{release: release, spec: object.Spec[releaseSpec](release.Manifest)}
	var err error
	in.chart, err = charts.For(ctx, s.Sources, release)
	if err != nil {
		return nil, err
	}
	in.chartText = sync.OnceValue(in.chart.Text)
	if release.Unknown.Touches("spec") {
		in.gaps = append(in.gaps, "some of its values are encrypted, or known only to the cluster")
	}
	if in.spec.Upgrade.PreserveValues {
		in.gaps = append(in.gaps, "preserveValues adds the values of its earlier versions")
	}

	real, scrambled := valuesObjects{}, valuesObjects{}
	var references []meta.ValuesReference
	for _, reference := range in.spec.ValuesFrom {
		isUsable, err := s.readValues(ctx, in, reference, real, scrambled)
		if err != nil {
			return nil, err
		}
		if isUsable {
			references = append(references, reference)
		}
	}
	values, err := real.merge(ctx, in.spec.Values, references)
	if failed, ok := errors.AsType[*chartutil.ErrValuesReference](err); ok { // its text may quote a secret
		return nil, source.Defectf("the key %s of %s cannot be read as values; correct it", failed.Key, in.describe(failed.Kind, failed.Name.Name))
	}
	if err != nil {
		return nil, err
	}
	in.real = settingsOf(release.Manifest, values)

	twinRelease := release.ScrambledTwin()
	values, err = scrambled.merge(ctx, object.Spec[releaseSpec](twinRelease).Values, references)
	if err != nil {
		return nil, source.Unreadable("its values cannot be told apart from its secrets")
	}
	if twin := settingsOf(twinRelease, values); !reflect.DeepEqual(twin, in.real) {
		in.twin = &twin
	}
	return in, nil
}

// describe names an object of valuesFrom in a message.
func (in *inputs) describe(kind, name string) string {
	if in.release.Hidden.Touches("spec.valuesFrom") || in.release.MaskedName != "" {
		return "a " + kind + " in valuesFrom"
	}
	return change.Name(kind, in.release.GetNamespace(), name)
}

// readValues adds the text that one entry of valuesFrom refers to, and its twin. It reports whether it could.
func (s Side) readValues(ctx context.Context, in *inputs, reference meta.ValuesReference, real, scrambled valuesObjects) (bool, error) {
	ref := object.Ref{Kind: reference.Kind, Namespace: in.release.GetNamespace(), Name: reference.Name}
	name, key := in.describe(ref.Kind, ref.Name), reference.GetValuesKey()
	found, err := s.Sources.Finder.Find(ctx, ref)
	in.readsCluster = in.readsCluster || err != nil || found.By == nil && !s.IsOurs(found.Manifest)
	switch {
	case errors.Is(err, object.ErrAbsent) && reference.Optional:
		return false, nil
	case object.IsOutOfReach(err): // an operator may create it
		in.gaps = append(in.gaps, fmt.Sprintf("it takes values from %s, but %v", name, err))
		return false, nil
	case err != nil:
		return false, err
	}
	found = s.withLiveSecrets(ctx, found)
	text, exists := object.DataOf(found.Manifest)[key]
	switch {
	case !exists && reference.Optional:
		return false, nil
	case !exists && found.By == nil && !s.IsOurs(found.Manifest):
		in.gaps = append(in.gaps, fmt.Sprintf("%s does not have the key %s yet", name, key))
		return false, nil
	case !exists:
		return false, source.Defectf("%s has no key %s; add it, or correct valuesKey", name, key)
	case yamlfile.CheckAliases([]byte(text)) != nil && reference.TargetPath == "":
		return false, source.Unreadablef("the YAML aliases in %s expand too far", name)
	}

	isUnknown := found.Unknown.Covers("data."+key) || found.Unknown.Covers("stringData."+key) || strings.Contains(text, change.Unknown)
	if isUnknown {
		in.gaps = append(in.gaps, fmt.Sprintf("the values in %s are encrypted, or known only to the cluster", name))
	}
	isEncrypted := strings.HasPrefix(text, "ENC[")
	switch {
	case isEncrypted && reference.TargetPath == "":
		return false, nil
	case isEncrypted: // a ciphertext's commas would be read as Helm's syntax
		text = source.Key(text)
	}
	real.add(ref, key, text)
	scrambled.add(ref, key, s.twinOf(in, found, reference, text))
	return true, nil
}

// valuesObjects holds the keys of ConfigMaps and Secrets, by kind and name.
type valuesObjects map[string]map[string]string

func (v valuesObjects) add(ref object.Ref, key, text string) {
	name := ref.Kind + "/" + ref.Name
	if v[name] == nil {
		v[name] = map[string]string{}
	}
	v[name][key] = text
}

// merge combines values with helm-controller's own code.
func (v valuesObjects) merge(ctx context.Context, inline map[string]any, references []meta.ValuesReference) (map[string]any, error) {
	unchanged := func(_ string, leaf any) any { return leaf }
	return chartutil.ChartValuesFromReferences(ctx, logr.Discard(), valuesClient{objects: v}, "", object.Transform(inline, unchanged), references...)
}

// valuesClient serves valuesObjects to Flux's library, which calls no method but Get.
type valuesClient struct {
	client.Client
	objects valuesObjects
}

func (c valuesClient) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	switch into := into.(type) {
	case *corev1.ConfigMap:
		into.Data = c.objects["ConfigMap/"+key.Name]
	case *corev1.Secret:
		into.Data = map[string][]byte{}
		for name, text := range c.objects["Secret/"+key.Name] {
			into.Data[name] = []byte(text)
		}
	}
	return nil
}
