package azure

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
)

// Revision is the status of the revisions that run some image.
type Revision struct {
	RunningState string
	Ready        bool
}

// SetRevision sets the status of the revisions that run an image. By default all are Running and ready, unless the
// image's tag is broken.
func (a *ARM) SetRevision(image string, status Revision) {
	a.work.Lock()
	defer a.work.Unlock()
	if a.revisions == nil {
		a.revisions = map[string]Revision{}
	}
	a.revisions[image] = status
}

// AddDefault makes the service add one more property to each app's template, as a new API version may.
func (a *ARM) AddDefault(key string, value any) {
	a.work.Lock()
	defer a.work.Unlock()
	a.defaults = mergePatch(document{key: value}, a.defaults)
}

func (a *ARM) statusOf(revision document) Revision {
	image := imageIn(revision)
	if status, decided := a.revisions[image]; decided {
		return status
	} else if strings.HasSuffix(image, ":broken") {
		return Revision{"Failed", false}
	}
	return Revision{"Running", true}
}

func firstContainer(resource document) document {
	containers, _ := at(resource, "properties", "template")["containers"].([]any)
	first, _ := append(containers, nil)[0].(document)
	return first
}

func imageIn(resource document) string {
	image, _ := firstContainer(resource)["image"].(string)
	return image
}

// Image returns the image of an app's first container, or "" if there is no such app.
func (a *ARM) Image(id string) string {
	if app := a.stored(strings.ToLower(id)); app != nil {
		return imageIn(app)
	}
	return ""
}

// SetImage changes an app as someone at the portal would.
func (a *ARM) SetImage(id, image string) error {
	a.work.Lock()
	defer a.work.Unlock()
	app := a.stored(strings.ToLower(id))
	firstContainer(app)["image"] = image
	_, err := a.revise(id, app)
	return err
}

// Add stores a resource directly, without a request. A nil resource deletes it.
func (a *ARM) Add(id string, resource map[string]any) { a.store(strings.ToLower(id), resource) }

// Resource decodes a resource as it is stored, with its secrets.
func (a *ARM) Resource(id string, into any) { convert(a.stored(strings.ToLower(id)), into) }

func isApp(id string) bool { return strings.EqualFold(path.Base(path.Dir(id)), "containerApps") }

// put writes a resource of any type, and returns ARM's error code with any error.
func (a *ARM) put(id string, resource document) (code string, err error) {
	resource = clone(resource)
	for _, key := range []string{"id", "name", "type", "apiVersion"} {
		delete(resource, key)
	}
	if err := a.Specification.checkBody(http.MethodPut, strings.ToLower(id), resource); err != nil {
		return "InvalidRequestContent", err
	}
	resource["id"], resource["name"] = id, path.Base(id)
	at(resource, "properties")["provisioningState"] = "Succeeded"
	if !isApp(id) {
		a.store(strings.ToLower(id), resource)
		return "", nil
	}
	// The service adds these, and what-if then reports them as changes.
	defaults := document{"configuration": document{"activeRevisionsMode": "Single"}, "template": mergePatch(document{}, a.defaults)}
	if at(resource, "properties", "configuration")["ingress"] != nil {
		at(defaults, "configuration")["ingress"] = document{
			"fqdn": path.Base(id) + ".example.com", "exposedPort": 0, "traffic": []any{document{"latestRevision": true, "weight": 100}},
		}
	}
	resource["properties"] = mergePatch(defaults, at(resource, "properties"))
	return a.revise(id, resource)
}

// revise stores an app, with a new revision if its template has changed.
func (a *ARM) revise(id string, app document) (code string, err error) {
	id, app = strings.ToLower(id), clone(app)
	template := at(app, "properties", "template")
	if imageIn(app) == "" {
		return "ContainerAppImageRequired", fmt.Errorf("container app '%s' must have a container with an image", path.Base(id))
	}
	if old := a.stored(id); old != nil && reflect.DeepEqual(at(old, "properties", "template"), template) {
		at(app, "properties")["latestRevisionName"] = at(old, "properties")["latestRevisionName"]
		a.store(id, app)
		return "", nil
	}
	suffix, _ := template["revisionSuffix"].(string)
	name := path.Base(id) + "--" + cmp.Or(suffix, fmt.Sprintf("%07d", len(a.IDs(id+"/revisions/"))+1))
	if a.stored(id+"/revisions/"+name) != nil {
		return "ContainerAppOperationError", fmt.Errorf("field 'template.revisionsuffix' is invalid: revision with suffix %s already exists", suffix)
	}
	at(app, "properties")["latestRevisionName"] = name
	a.store(id+"/revisions/"+name, document{"id": id + "/revisions/" + name, "name": name, "properties": document{"template": template}})
	a.store(id, app)
	return "", nil
}

// visible returns a resource as a read shows it, or nil.
func (a *ARM) visible(id string) document {
	resource := a.stored(id)
	switch {
	case resource == nil:
	case path.Base(path.Dir(id)) == "revisions":
		status := a.statusOf(resource)
		health := map[bool]string{true: "Healthy", false: "None"}[status.Ready]
		mergePatch(at(resource, "properties"), document{"provisioningState": "Provisioned", "runningState": status.RunningState, "healthState": health})
	case isApp(id):
		properties := at(resource, "properties")
		for _, revision := range append(a.IDs(id+"/revisions/"), fmt.Sprint(id, "/revisions/", properties["latestRevisionName"])) {
			if stored := a.stored(revision); stored != nil && a.statusOf(stored).Ready {
				properties["latestReadyRevisionName"] = path.Base(revision)
			}
		}
		secrets, _ := at(properties, "configuration")["secrets"].([]any)
		for _, secret := range secrets {
			delete(secret.(document), "value")
		}
	}
	return resource
}

func (a *ARM) serveApp(r *http.Request, id string, body []byte) (int, document) {
	a.work.Lock()
	defer a.work.Unlock()
	switch r.Method {
	case http.MethodPut:
		var resource document
		_ = json.Unmarshal(body, &resource)
		if code, err := a.put(r.URL.Path, resource); err != nil {
			return errorResponse(http.StatusBadRequest, code, "%v", err)
		}
	case http.MethodDelete:
		if a.stored(id) == nil {
			return http.StatusNoContent, nil
		}
		for _, gone := range slices.Concat(a.IDs(id+"/"), []string{id}) {
			a.store(gone, nil)
		}
		return http.StatusOK, nil
	}
	if resource := a.visible(id); resource != nil {
		return http.StatusOK, resource
	}
	return errorResponse(http.StatusNotFound, "ResourceNotFound", "The resource %s was not found.", id)
}
