// Package ui serves a fleet's status as web pages. It only reads.
package ui

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"net/http"
	"net/url"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/report/fleet"
	"channeld.io/channeld/pkg/address"
)

//go:embed assets
var assets embed.FS

// Commands make command lines that reach a channel in a context.
type Commands struct {
	Channeld func(context, channel, arguments string) string
	// Kubeconfig is for kubectl, and is empty unless a flag has named it.
	Kubeconfig string
}

// server has a handler for each page.
type server struct {
	readings  *readings
	commands  Commands
	templates *template.Template
}

// NewServer returns the handler of all pages. It reads the clusters only while a page is open.
func NewServer(ctx context.Context, clusters []fleet.Cluster, query fleet.Query, commands Commands) http.Handler {
	s := &server{readings: newReadings(ctx, clusters, query), commands: commands}
	s.templates = template.Must(template.New("").Funcs(functions).ParseFS(assets, "assets/*.html"))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.fleet)
	mux.HandleFunc("GET /channel", s.channel)
	mux.HandleFunc("GET /addon", s.addon)
	for _, file := range []string{"page.css", "page.js"} {
		mux.HandleFunc("GET /"+file, func(w http.ResponseWriter, r *http.Request) {
			http.ServeFileFS(w, r, assets, "assets/"+file)
		})
	}
	return guarded(mux)
}

// guarded refuses a request whose Host is not loopback. Otherwise another site could read the pages by DNS
// rebinding.
func guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !address.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "open this page by the address that channeld ui has printed", http.StatusMisdirectedRequest)
			return
		}
		w.Header().Set("Content-Security-Policy",
			"default-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func render[Page any](s *server, w http.ResponseWriter, code int, name string, page Page) {
	var text bytes.Buffer
	if err := s.templates.ExecuteTemplate(&text, name, page); err != nil {
		klog.Background().Error(err, "Cannot make a page")
		http.Error(w, "the page cannot be made: see the log of channeld ui", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = text.WriteTo(w) // a browser that has left needs no answer
}
