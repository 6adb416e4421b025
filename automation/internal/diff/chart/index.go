package chart

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/version"
	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/trust"
)

// index is the index.yaml of an HTTP repository.
type index struct{ Entries map[string][]entry }

type entry struct {
	Version, Digest, Created string
	URLs                     []string
}

var errNotFound = source.Unreadable("the server answered 404 Not Found")

// httpRepository is an HTTP repository with its credentials.
type httpRepository struct {
	// url ends with a slash.
	url         *url.URL
	credentials source.Credentials
}

// findInIndex returns the entry that a version or a range selects in an HTTP repository.
func (f finder) findInIndex(ctx context.Context, repository object.Built, address, name, wanted string) (httpRepository, entry, error) {
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" {
		return httpRepository{}, entry{}, source.Unreadable("its URL is neither an HTTP nor an OCI URL")
	}
	credentials, err := f.sources.Credentials(ctx, repository)
	if err != nil {
		return httpRepository{}, entry{}, err
	}
	remote := httpRepository{url: base.JoinPath("/"), credentials: credentials}
	listed, err := f.store.indexes.Get(remote.key(), func() (*index, error) { return remote.index(ctx) })
	if err != nil {
		return remote, entry{}, err
	}
	found, err := listed.find(name, wanted)
	if err != nil && credentials.Partial { // the repository may list more for Flux
		err = source.Unreadable("without Flux's credentials, " + err.Error())
	}
	return remote, found, err
}

func (r httpRepository) key() string { return source.Key(r.url.String(), r.credentials.Data) }

func (f finder) fromIndex(ctx context.Context, repository object.Built, address, name, wanted string) (*Package, error) {
	remote, found, err := f.findInIndex(ctx, repository, address, name, wanted)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(found.URLs[0], "oci://") { // an index may point into a registry
		return f.fromRegistry(ctx, object.Built{}, strings.TrimSuffix(found.URLs[0], ":"+found.Version), found.Version)
	}
	return f.store.packages.Get(source.Key(remote.key(), found), func() (*Package, error) {
		return cached(source.Key("http", found.Digest), func() ([]byte, bool, error) {
			archive, err := remote.get(ctx, found.URLs[0], maxArchiveBytes, "the chart")
			if errors.Is(err, errNotFound) && !remote.credentials.Partial {
				return nil, false, source.Defectf("its index lists %s %s, but the file is missing; publish it, or choose another version", name, found.Version)
			}
			return archive, digestOf(archive) == strings.TrimPrefix(found.Digest, "sha256:"), err
		})
	})
}

func (r httpRepository) index(ctx context.Context) (*index, error) {
	content, err := r.get(ctx, "index.yaml", maxIndexBytes, "its index")
	if err != nil {
		return nil, err
	}
	listed := new(index)
	if err := yaml.Unmarshal(content, listed); err != nil || listed.Entries == nil {
		return nil, source.Unreadable("its index.yaml is not the index of a Helm repository")
	}
	return listed, nil
}

// get downloads a URL, which may be relative to the repository. The credentials go only to the repository's host.
func (r httpRepository) get(ctx context.Context, address string, limit int64, what string) ([]byte, error) {
	target, err := r.url.Parse(address)
	if err != nil {
		return nil, source.Unreadablef("the URL of %s is not valid", what)
	}
	if target.RawQuery == "" && r.isOwn(target) {
		target.RawQuery = r.url.RawQuery
	}
	ctx, cancel := context.WithTimeout(ctx, source.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, source.Unreadablef("the URL of %s is not valid", what)
	}
	r.authorize(request)
	client, err := r.client(target)
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	response, err := client.Do(request)
	if failed, isURLError := errors.AsType[*url.Error](err); isURLError { // its text has the URL, which may hold a token
		return nil, source.Unreadablef("this machine cannot reach %s: %v", target.Host, failed.Err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return nil, errNotFound
	default:
		return nil, source.Unreadablef("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	content, err := readAtMost(response.Body, limit, what)
	if err != nil {
		return nil, source.Unreadable(err.Error())
	}
	return content, nil
}

func (r httpRepository) isOwn(target *url.URL) bool {
	return target.Scheme == r.url.Scheme && target.Host == r.url.Host
}

func (r httpRepository) authorize(request *http.Request) {
	request.Header.Del("Authorization")
	if password := r.credentials.Data["password"]; password != "" && r.isOwn(request.URL) {
		request.SetBasicAuth(r.credentials.Data["username"], password)
	}
}

func (r httpRepository) client(target *url.URL) (*http.Client, error) {
	var certificates []tls.Certificate
	if certificate, key := r.credentials.ClientCertificate(); key != "" && r.isOwn(target) {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return nil, source.Unreadable("its client certificate cannot be read")
		}
		certificates = append(certificates, pair)
	}
	client, err := trust.Client(r.credentials.CA(), certificates...)
	if err != nil {
		return nil, err
	}
	const maxRedirects = 10
	// Go would keep the credentials for another port or a subdomain.
	client.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > maxRedirects {
			return errors.New("too many redirects")
		}
		r.authorize(next)
		return nil
	}
	return client, nil
}

// find returns the entry with exactly a version or else, like Flux, the highest and then newest one in that range.
func (i *index) find(name, wanted string) (entry, error) {
	entries := slices.DeleteFunc(slices.Clone(i.Entries[name]), func(e entry) bool { return len(e.URLs) == 0 })
	if len(entries) == 0 {
		return entry{}, source.Defectf("it has no chart %s; %s", name, problem.Suggest(name, slices.Collect(maps.Keys(i.Entries))))
	}
	var versions []string
	for _, e := range entries {
		if e.Version == wanted {
			return e, nil
		}
		versions = append(versions, e.Version)
	}
	inRange, err := pin.InRange(versions, wanted)
	if err != nil {
		return entry{}, source.Defect(err.Error())
	}
	if len(inRange) == 0 {
		latest := append(version.Sort(nil, versions), versions[0])[0]
		return entry{}, source.Defectf("it has no version %s of the chart %s; correct the version (the latest is %s)", wanted, name, latest)
	}
	equal := slices.DeleteFunc(entries, func(e entry) bool {
		parsed, err := version.ParseVersion(e.Version)
		return err != nil || !parsed.Equal(semver.MustParse(inRange[0]))
	})
	return slices.MaxFunc(equal, func(a, b entry) int { return a.created().Compare(b.created()) }), nil
}

func (e entry) created() time.Time {
	created, _ := time.Parse(time.RFC3339Nano, e.Created)
	return created
}
