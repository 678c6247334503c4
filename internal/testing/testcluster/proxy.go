package testcluster

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Interceptor handles a request on its way to the API server. Calling next forwards the request.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy stands between a client and the API server, where it logs in as a user of its own.
type Proxy struct {
	*httptest.Server
	Kubeconfig string

	interceptor atomic.Pointer[Interceptor]
	disturbed   func()
}

// NewProxy starts a proxy that passes everything on as a user, until it is told otherwise.
// The proxy calls disturbed when a request or its answer is lost, and when the interceptor is replaced.
func NewProxy(user *rest.Config, kubeconfig string, disturbed func()) (*Proxy, error) {
	target, err := url.Parse(user.Host)
	if err != nil {
		return nil, err
	}
	next := httputil.NewSingleHostReverseProxy(target)
	next.FlushInterval, next.ErrorLog = -1, log.New(io.Discard, "", 0)
	next.Transport, err = rest.TransportFor(user)
	if err != nil {
		return nil, err
	}
	p := &Proxy{Kubeconfig: kubeconfig, disturbed: disturbed}
	p.Intercept(nil)
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.serve(w, r, next)
	}))
	p.EnableHTTP2, p.Config.ErrorLog = true, next.ErrorLog
	p.StartTLS()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw})
	return p, WriteKubeconfig(p.Kubeconfig, p.URL, authority, &api.AuthInfo{})
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	forwarded, returned := false, false
	defer func() {
		// A watch that its client ends also leaves the handler by a panic, which is no disturbance.
		if !forwarded || !returned && !r.URL.Query().Has("watch") {
			p.disturbed()
		}
	}()
	(*p.interceptor.Load())(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forwarded = true
		next.ServeHTTP(w, r)
	}))
	returned = true
}

// Intercept replaces the interceptor; nil passes everything on.
func (p *Proxy) Intercept(interceptor Interceptor) {
	if interceptor == nil {
		interceptor = func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }
	}
	p.interceptor.Store(&interceptor)
	p.disturbed()
}

// Close stops the proxy, and ends the watches that are open.
func (p *Proxy) Close() {
	p.CloseClientConnections()
	p.Server.Close()
}

// WriteKubeconfig writes a kubeconfig for one server and one user.
func WriteKubeconfig(file, server string, authority []byte, user *api.AuthInfo) error {
	const name = "test"
	return clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: server, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*api.AuthInfo{name: user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, file)
}
