package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
)

// Options are the webhook's flags.
type Options struct {
	Host string
	Port int
	// CertDir holds tls.crt and tls.key. If it is empty, the webhook issues its own, in Namespace.
	CertDir, Namespace string
	// StatusAddress serves /metrics, /healthz and /readyz over plain HTTP. They are on Port too.
	StatusAddress string
	// ShutdownDelay is how long to go on serving after a signal, until the Service has stopped sending requests.
	ShutdownDelay time.Duration
	Mode          Mode
	ExemptUsers   []string
	// PolicyFile, if set, holds an AccessPolicy. It is reloaded when it changes.
	PolicyFile string
}

// Run serves until the context ends, and then finishes the requests under way.
func Run(stop context.Context, o Options, log *slog.Logger) error {
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
	klog.SetSlogLogger(log)
	serving, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	context.AfterFunc(stop, func() { time.AfterFunc(o.ShutdownDelay, cancel) })
	g, serving := errgroup.WithContext(serving)

	handler := NewHandler(o, log, NewMetrics(metrics.Registry))
	if o.PolicyFile != "" {
		file, err := handler.loadPolicy(o.PolicyFile)
		if err != nil {
			return err
		}
		go file.Follow(serving)
	}

	options := ctrlwebhook.Options{Host: o.Host, Port: o.Port, CertDir: o.CertDir}
	// In HTTP/2, the unread bodies of reviews that wait would fill the connection's window and stall the one being read.
	options.TLSOpts = append(options.TLSOpts, func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} })
	if o.CertDir == "" {
		own, err := newSelfIssued(o.Namespace, log)
		if err != nil {
			return err
		}
		options.TLSOpts = append(options.TLSOpts, func(c *tls.Config) { c.GetCertificate = own.certificate })
		g.Go(func() error { return own.run(serving) })
	}
	server := ctrlwebhook.NewServer(options)
	server.Register("/validate", handler)

	// The started check shakes hands with the server, and so also needs a certificate.
	ready := func(r *http.Request) error { return errors.Join(stop.Err(), server.StartedChecker()(r)) }
	plain := http.NewServeMux()
	for _, mux := range []*http.ServeMux{plain, server.WebhookMux()} {
		mux.Handle("/healthz", healthz.CheckHandler{Checker: healthz.Ping})
		mux.Handle("/readyz", healthz.CheckHandler{Checker: ready})
		mux.Handle("/metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	}
	if o.StatusAddress != "" {
		status := &manager.Server{Name: "status", Server: &http.Server{Addr: o.StatusAddress, Handler: plain, ReadHeaderTimeout: time.Minute}}
		g.Go(func() error { return status.Start(serving) })
	}
	g.Go(func() error { return server.Start(serving) })
	return g.Wait()
}
