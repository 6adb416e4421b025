// Package webpage provides what fluxfleet's web pages share: a layout, a stylesheet, a script that keeps a page current, and
// security headers. The stylesheet lists its classes at the top.
//
// The script fetches a page that has Frame.Live again and again, and patches the content in place. A template guides it:
//
//   - id pairs an element with its new version. Give one to each list item, form and details element that can come or go.
//   - data-subject="X" marks a region that someone decides from, such as a diff with its Approve button. If X changes, the region
//     stays as it was read, its buttons are turned off, and a notice with the text of data-changed offers the new one.
//   - data-keep marks a child that stays although later versions lack it, such as the error of a submitted form.
package webpage

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"sync"
)

// AssetPaths are where the layout expects Asset, below the handler's root.
var AssetPaths = []string{"/style.css", "/live.js"}

//go:embed layout.html style.css live.js
var files embed.FS

// Frame is what the layout shows around a page's content.
type Frame struct {
	// Product is the name in the header, which links to the root. Title goes before it in the browser's tab.
	Product, Title string
	// User is the name of the authenticated user.
	User string
	// Host, if set, links to the site that the pages are embedded in.
	Host Link
	// Live, if set, is the relative URL from which the page keeps itself current.
	Live string
}

// Link is a hyperlink.
type Link struct{ Text, URL string }

// Page is the layout with one kind of content, of type T. It is safe for concurrent use.
type Page[T any] struct{ template func() *template.Template }

// View is the data that a page's templates receive.
type View[T any] struct {
	Frame
	// Root is the relative URL of the handler's root, and ends in a slash. Links that begin with it work under any
	// path prefix.
	Root string
	Data T
}

// MustParse reads templates at their first use, so that a command which serves no page does not pay for it. They
// define "content", and optionally "head" (for a script file or a refresh) and "nav". Besides funcs, they can call:
//
//	{{badge TONE WORD}}  a state; TONE is good, bad, warn, busy, waiting or idle
//	{{diff TEXT}}        a block whose lines begin with +, -, ~, @@ or neither
//	{{when TIME}}        a time in UTC
//	{{ago TIME}}         a time element that says how long ago or how far ahead that is
func MustParse[T any](source fs.FS, funcs template.FuncMap, patterns ...string) Page[T] {
	return Page[T]{sync.OnceValue(func() *template.Template {
		layout := template.New("layout.html").Funcs(template.FuncMap{"badge": badge, "diff": diff, "when": when, "ago": ago}).Funcs(funcs)
		return template.Must(template.Must(layout.ParseFS(files, "layout.html")).ParseFS(source, patterns...))
	})}
}

// Write renders the page as the response. The request's path must be relative to the handler's root, as
// http.StripPrefix leaves it.
func (p Page[T]) Write(w http.ResponseWriter, r *http.Request, status int, frame Frame, data T) {
	view := View[T]{Frame: frame, Root: Root(r), Data: data}
	var page bytes.Buffer
	if err := p.template().ExecuteTemplate(&page, "layout.html", view); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // fails only if the client has disconnected
}

// Root returns the relative URL of the handler's root, as seen from a request.
func Root(r *http.Request) string {
	return "./" + strings.Repeat("../", strings.Count(strings.TrimPrefix(r.URL.EscapedPath(), "/"), "/"))
}

// Redirect redirects the browser, after a form submission, to a path below the handler's root. http.Redirect would
// make the path absolute, which loses the prefix.
func Redirect(w http.ResponseWriter, r *http.Request, path string) {
	w.Header().Set("Location", Root(r)+strings.TrimPrefix(path, "/"))
	w.WriteHeader(http.StatusSeeOther)
}

// Asset serves the stylesheet or the script. The request's path must be one of AssetPaths.
func Asset(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, r.URL.Path) }

// Secure adds headers that allow no inline script or style, nothing from another site, no framing and no caching.
func Secure(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "+
			"img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
