package snapshot

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// listDeployments lists from a stand-in for an API server, which has two pages and answers for the second with a status.
func listDeployments(t *testing.T, secondStatus int) (Objects, error) {
	const page = `{"apiVersion": "apps/v1", "kind": "DeploymentList", "metadata": {"continue": %q}, "items": [{"metadata": {"name": %q}}]}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "500", r.FormValue("limit"))
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("continue") == "" {
			fmt.Fprintf(w, page, "more", "first")
			return
		}
		w.WriteHeader(secondStatus)
		fmt.Fprintf(w, page, "", "second")
	}))
	defer server.Close()
	api, err := dynamic.NewForConfig(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	deployments, _ := ResourceOf("Deployment")
	return New(api).List(t.Context(), deployments, "team")
}

func TestAListIsReadInPages(t *testing.T) {
	objects, err := listDeployments(t, http.StatusOK)
	require.NoError(t, err)
	assert.Equal(t, []string{"first", "second"}, slices.Sorted(maps.Keys(objects)))
}

func TestAListWithAFailedPageHasNoObjects(t *testing.T) {
	objects, err := listDeployments(t, http.StatusInternalServerError)
	require.Error(t, err)
	assert.Empty(t, objects)
}
