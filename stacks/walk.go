package stacks

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// slot is the position of one input in a description, with the properties that the enclosing fields give it.
type slot struct {
	at problem.Path
	// text says that the input must be text, as for a URL. Otherwise it is a value, or a part of one.
	text bool
	// secret says that any input here is a secret.
	secret bool
	// data says that scalars keep their types here: inside Helm values, or a list.
	data bool
	// path says that a literal here is a file's path.
	path bool
	// credential says that the input is used to sign in, like a user name or a host key.
	credential bool
}

func (s slot) inField(f yamlfile.Field) slot {
	s.at = s.at.To(f.Key)
	s.secret = s.secret || f.Tag.Get("secret") == "true"
	s.data = s.data || f.Tag.Get("data") == "true"
	s.path = f.Tag.Get("path") == "true"
	s.credential = s.credential || strings.HasPrefix(f.Tag.Get("choice"), "credential") || f.Tag.Get("credential") == "true"
	return s
}

func (s slot) inEntry(key string) slot {
	s.at = s.at.To(key)
	return s
}

var (
	inputType       = reflect.TypeFor[pulumi.Input]()
	stringInputType = reflect.TypeFor[pulumi.StringInput]()
	mapType         = reflect.TypeFor[pulumi.Map]()
)

// rewrite returns a deep copy in which each scalar input, reference and output is replaced by the
// result of change. In a text slot the result must be a pulumi.StringInput.
func (c Cluster) rewrite(change func(slot, pulumi.Input) pulumi.Input) Cluster {
	return rewriter{change: change}.apply(c)
}

// rewriteExceptData is rewrite for a change that has nothing to do for a literal in Helm values or in a list, unless that is
// a secret. A fleet may have thousands of those for each cluster. The result shares the maps that hold only such literals.
func (c Cluster) rewriteExceptData(change func(slot, pulumi.Input) pulumi.Input) Cluster {
	return rewriter{change: change, canSkip: func(s slot) bool { return !s.secret }}.apply(c)
}

// visit calls a function with each input that rewrite would replace.
func (c Cluster) visit(visit func(slot, pulumi.Input)) { c.rewrite(keeping(visit)) }

// visitExceptData calls a function with each input that rewriteExceptData would replace.
func (c Cluster) visitExceptData(visit func(slot, pulumi.Input)) { c.rewriteExceptData(keeping(visit)) }

// keeping returns a change that calls a function, and keeps each input.
func keeping(visit func(slot, pulumi.Input)) func(slot, pulumi.Input) pulumi.Input {
	return func(s slot, in pulumi.Input) pulumi.Input {
		visit(s, in)
		return in
	}
}

type rewriter struct {
	change func(slot, pulumi.Input) pulumi.Input
	// canSkip, if set, reports whether a map of data may be left as it is if it holds only literals.
	canSkip func(slot) bool
}

func (r rewriter) apply(c Cluster) Cluster {
	return r.copy(reflect.ValueOf(c), slot{}).Interface().(Cluster)
}

// isLiteralData reports whether an input holds only what a fleet file's scalars, maps and lists decode to.
func isLiteralData(in pulumi.Input) bool {
	switch in := in.(type) {
	case nil, pulumi.String, pulumi.Bool, pulumi.Float64:
		return true
	case pulumi.Array:
		return !slices.ContainsFunc(in, func(item pulumi.Input) bool { return !isLiteralData(item) })
	case pulumi.Map:
		for _, value := range in {
			if !isLiteralData(value) {
				return false
			}
		}
		return true
	default:
		return false
	}
}

func (r rewriter) skips(v reflect.Value, s slot) bool {
	return s.data && v.Type() == mapType && r.canSkip != nil && r.canSkip(s) && isLiteralData(v.Interface().(pulumi.Map))
}

func (r rewriter) copy(v reflect.Value, s slot) reflect.Value {
	if v.IsZero() || r.skips(v, s) {
		return v
	}
	result := reflect.New(v.Type()).Elem()
	switch v.Kind() {
	case reflect.Interface:
		if kind := v.Elem().Kind(); kind == reflect.Map || kind == reflect.Slice {
			s.data = true
			return r.copy(v.Elem(), s)
		}
		s.text = v.Type() == stringInputType
		if changed := r.change(s, v.Interface().(pulumi.Input)); changed != nil {
			result.Set(reflect.ValueOf(changed))
		}
	case reflect.Pointer:
		result.Set(reflect.New(v.Type().Elem()))
		result.Elem().Set(r.copy(v.Elem(), s))
	case reflect.Struct:
		result.Set(v)
		for _, f := range yamlfile.Fields(v.Type()) {
			if field := v.FieldByIndex(f.Index); field.Kind() != reflect.String && !field.IsZero() {
				result.FieldByIndex(f.Index).Set(r.copy(field, s.inField(f)))
			}
		}
	case reflect.Slice:
		result.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		for i := range v.Len() {
			result.Index(i).Set(r.copy(v.Index(i), s.inEntry(strconv.Itoa(i))))
		}
	case reflect.Map:
		result.Set(reflect.MakeMap(v.Type()))
		byName := func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }
		for _, key := range slices.SortedFunc(v.Seq(), byName) {
			result.SetMapIndex(key, r.copy(v.MapIndex(key), s.inEntry(key.String())))
		}
	default:
		result.Set(v)
	}
	return result
}

// key is the slot's path as a map key. Names may hold dots.
func (s slot) key() string { return strings.Join(s.at, "\x00") }

// field returns the key of the cluster's or a sync's field that contains the slot.
func (s slot) field() string {
	if s.at[0] == "syncs" {
		return s.at[2]
	}
	return s.at[0]
}

func (s slot) inHelmValues() bool { return s.field() == "helmValues" }
