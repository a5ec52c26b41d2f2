package watch

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Process says how a watcher runs.
type Process struct {
	// Listen is the address for /metrics, /healthz and /readyz, or is empty.
	Listen string
	// Kube is nil if nothing needs an API server.
	Kube *rest.Config
	// Lease names the lock that lets one replica act at a time, in LeaseNamespace. It is empty for no election.
	Lease, LeaseNamespace string
}

// Run runs a watcher until the context ends. It fails if it loses the lease, and the process must then end at once.
func (p Process) Run(ctx context.Context, w *Watcher, log *slog.Logger) error {
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
	klog.SetSlogLogger(log)
	w.Metrics = NewMetrics(metrics.Registry)
	metrics.Registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	var main manager.Runnable = w
	if p.Kube != nil {
		m, err := manager.New(p.Kube, manager.Options{
			Metrics:                       metricsserver.Options{BindAddress: "0"},
			LeaderElection:                p.Lease != "",
			LeaderElectionID:              p.Lease,
			LeaderElectionNamespace:       p.LeaseNamespace,
			LeaderElectionReleaseOnCancel: true,
		})
		if err != nil {
			return err
		}
		if err := m.Add(w); err != nil {
			return err
		}
		main = m
	}

	g, ctx := errgroup.WithContext(ctx)
	if p.Listen != "" {
		g.Go(func() error { return p.statusServer(ctx).Start(ctx) })
	}
	g.Go(func() error { return main.Start(ctx) })
	return g.Wait()
}

// statusServer reports a replica that stands by as ready, or a rolling update could never finish.
func (p Process) statusServer(ctx context.Context) *manager.Server {
	mux := http.NewServeMux()
	mux.Handle("/healthz", healthz.CheckHandler{Checker: healthz.Ping})
	mux.Handle("/readyz", healthz.CheckHandler{Checker: func(*http.Request) error { return ctx.Err() }})
	mux.Handle("/metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	return &manager.Server{Name: "status", Server: &http.Server{Addr: p.Listen, Handler: mux, ReadHeaderTimeout: time.Minute}}
}
