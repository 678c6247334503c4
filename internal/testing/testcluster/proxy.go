package testcluster

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Interceptor handles a request on its way to the API server, which is next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy stands between a client and the API server, where it acts as the administrator.
type Proxy struct {
	*httptest.Server
	Kubeconfig string

	interceptor atomic.Pointer[Interceptor]
}

// NewProxy starts a proxy that passes everything on until it is told otherwise.
func (c *Cluster) NewProxy() (*Proxy, error) {
	target, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, err
	}
	next := httputil.NewSingleHostReverseProxy(target)
	next.FlushInterval, next.ErrorLog = -1, log.New(io.Discard, "", 0)
	next.Transport, err = rest.TransportFor(c.Config)
	if err != nil {
		return nil, err
	}
	p := &Proxy{}
	p.Intercept(nil)
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*p.interceptor.Load())(w, r, next) }))
	p.EnableHTTP2, p.Config.ErrorLog = true, next.ErrorLog
	p.StartTLS()
	file, err := os.CreateTemp(c.dir, "proxy-*.kubeconfig")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	p.Kubeconfig = file.Name()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw})
	return p, WriteKubeconfig(p.Kubeconfig, p.URL, authority, &api.AuthInfo{})
}

// Intercept replaces the interceptor; nil passes everything on.
func (p *Proxy) Intercept(interceptor Interceptor) {
	if interceptor == nil {
		interceptor = func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }
	}
	p.interceptor.Store(&interceptor)
}

// Close also ends the watches that are open.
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
