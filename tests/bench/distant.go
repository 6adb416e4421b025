package main

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// distantCluster is a proxy on loopback that delays each request to an API server, and counts them.
type distantCluster struct {
	*httptest.Server
	requests atomic.Int64
}

// makeDistant starts a proxy to the API server of a kubeconfig, and rewrites the file to use it. The caller closes it.
func makeDistant(path string, latency time.Duration) (*distantCluster, error) {
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(config))
	if err != nil {
		return nil, err
	}

	d := new(distantCluster)
	d.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.requests.Add(1)
		time.Sleep(latency)
		proxy.ServeHTTP(w, r)
	}))
	d.EnableHTTP2 = true
	d.StartTLS()
	for _, cluster := range kubeconfig.Clusters {
		cluster.Server = d.URL
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: d.Certificate().Raw})
	}
	if err := clientcmd.WriteToFile(*kubeconfig, path); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// count adds the number of requests that some work makes.
func (d *distantCluster) count(into *series, work func() error) error {
	before := d.requests.Load()
	err := work()
	*into = append(*into, float64(d.requests.Load()-before))
	return err
}
