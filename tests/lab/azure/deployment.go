package azure

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

// deployTime keeps a deployment running past the request that starts it.
const deployTime = 100 * time.Millisecond

// deployer is what ARM needs for deployments and container apps.
type deployer struct {
	// work makes each of their operations atomic.
	work      sync.Mutex
	holding   bool
	whatIfs   []document
	revisions map[string]Revision
	defaults  document
}

// Hold keeps deployments running until it is released.
func (a *ARM) Hold() (release func()) {
	set := func(holding bool) {
		a.work.Lock()
		defer a.work.Unlock()
		a.holding = holding
	}
	set(true)
	return func() { set(false) }
}

func running(deployment document) bool {
	return deployment != nil && at(deployment, "properties")["provisioningState"] == "Running"
}

func (a *ARM) serveDeployment(w http.ResponseWriter, r *http.Request, id string, body []byte) (int, document) {
	a.work.Lock()
	defer a.work.Unlock()
	var request document
	_ = json.Unmarshal(body, &request) // a GET has none
	scope := r.URL.Path[:strings.Index(id, "/providers/")]
	operation := r.Method + " " + path.Base(id)
	switch {
	case operation == "GET whatif":
		var number int
		_, _ = fmt.Sscan(r.URL.Query().Get("operation"), &number)
		return http.StatusOK, a.whatIfs[number]
	case operation == "POST whatif":
		w.Header().Set("Location", fmt.Sprintf("%s%s?operation=%d", origin(r), r.URL.EscapedPath(), len(a.whatIfs)))
		a.whatIfs = append(a.whatIfs, a.whatIf(scope, at(request, "properties")))
		return http.StatusAccepted, nil
	case operation == "POST cancel" && running(a.stored(path.Dir(id))):
		a.finish(path.Dir(id), document{"provisioningState": "Canceled"})
		return http.StatusNoContent, nil
	case operation == "POST cancel":
		return errorResponse(http.StatusConflict, "DeploymentCannotBeCancelled", "The deployment is not running.")
	case r.Method == http.MethodPut:
		return a.startDeployment(r, id, scope, request)
	case a.stored(id) == nil:
		return errorResponse(http.StatusNotFound, "DeploymentNotFound", "Deployment '%s' could not be found.", path.Base(id))
	}
	return http.StatusOK, a.stored(id)
}

func origin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func (a *ARM) startDeployment(r *http.Request, id, scope string, request document) (int, document) {
	if running(a.stored(id)) {
		return errorResponse(http.StatusConflict, "DeploymentActive", "Unable to edit or replace deployment '%s': previous deployment is still active.", path.Base(id))
	}
	if (request["location"] == nil) != strings.Contains(id, "/resourcegroups/") {
		return errorResponse(http.StatusBadRequest, "InvalidDeployment", "A deployment has a location if, and only if, its scope is not a resource group.")
	}
	resources, err := expand(scope, at(request, "properties"))
	if err != nil {
		return errorResponse(http.StatusBadRequest, "InvalidTemplate", "Deployment template validation failed: '%v'", err)
	}
	a.store(id, document{
		"id": r.URL.Path, "name": path.Base(r.URL.Path), "type": "Microsoft.Resources/deployments", "tags": at(request, "tags"),
		"properties": document{"provisioningState": "Running", "mode": at(request, "properties")["mode"], "timestamp": time.Now().UTC()},
	})
	var carryOut func()
	carryOut = func() {
		a.work.Lock()
		defer a.work.Unlock()
		if running(a.stored(id)) && a.holding {
			time.AfterFunc(deployTime, carryOut)
		} else if running(a.stored(id)) {
			a.finish(id, a.apply(resources))
		}
	}
	time.AfterFunc(deployTime, carryOut)
	return http.StatusCreated, a.stored(id)
}

// apply returns the deployment's result. As in Azure, the cause of a failure is two levels down.
func (a *ARM) apply(resources []document) document {
	written := []any{}
	for _, resource := range resources {
		id := resource["id"].(string)
		if code, err := a.put(id, resource); err != nil {
			return document{"provisioningState": "Failed", "error": document{
				"code": "DeploymentFailed", "message": "At least one resource deployment operation failed.",
				"details": []any{document{
					"code": "ResourceDeploymentFailure", "message": "The resource write operation failed to complete successfully.",
					"details": []any{document{"code": cmp.Or(code, "BadRequest"), "message": err.Error()}},
				}},
			}}
		}
		written = append(written, document{"id": id})
	}
	return document{"provisioningState": "Succeeded", "outputResources": written}
}

func (a *ARM) finish(id string, result document) {
	result["timestamp"] = time.Now().UTC()
	a.store(id, mergePatch(a.stored(id), document{"properties": result}))
}
