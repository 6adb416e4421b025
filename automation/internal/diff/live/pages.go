package live

import (
	"context"
	"path"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// pageSize is how many objects one request lists.
const pageSize = 250

// listPages calls visit with each page of a list, until that returns false. The namespace and the label selector may be
// empty. It does not use the dynamic client, which parses each object four times.
func (c *Cluster) listPages(ctx context.Context, r *resource, namespace, selector string, visit func(page []*object.Manifest, isLast bool) bool) error {
	prefix := path.Join("/apis", r.Group, r.Version)
	if r.Group == "" {
		prefix = path.Join("/api", r.Version)
	}
	for next := ""; ; {
		request := c.discovery.RESTClient().Get().AbsPath(prefix).NamespaceIfScoped(namespace, namespace != "").Resource(r.Resource).
			SetHeader("Accept", "application/json").Param("limit", strconv.Itoa(pageSize))
		if selector != "" {
			request.Param("labelSelector", selector)
		}
		if next != "" {
			request.Param("continue", next)
		}
		body, err := request.Do(ctx).Raw()
		if err != nil {
			return err
		}
		var list struct {
			Metadata metav1.ListMeta  `json:"metadata"`
			Items    []map[string]any `json:"items"`
		}
		if err := utiljson.Unmarshal(body, &list); err != nil {
			return err
		}
		page := make([]*object.Manifest, len(list.Items))
		for i, item := range list.Items {
			page[i] = &object.Manifest{Object: item}
			page[i].SetGroupVersionKind(r.groupVersionKind()) // the items of a built-in kind have none
		}
		next = list.Metadata.Continue
		if !visit(page, next == "") || next == "" {
			return nil
		}
	}
}

func (c *Cluster) listAll(ctx context.Context, r *resource, namespace string) ([]*object.Manifest, error) {
	var all []*object.Manifest
	err := c.listPages(ctx, r, namespace, "", func(page []*object.Manifest, _ bool) bool {
		all = append(all, page...)
		return true
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}
