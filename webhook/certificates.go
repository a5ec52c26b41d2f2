package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// The names that the manifests give these objects.
const (
	serviceName       = "secgroups-webhook"
	secretName        = "secgroups-webhook-cert"
	configurationName = "secgroups-webhook"
)

// selfIssued has cert-controller keep a certificate in a Secret and its CA in the webhook's configuration.
//
// It serves the certificate straight from the Secret. Through a volume, a new one would arrive up to a minute after
// its CA, and every edit in that minute would go unchecked.
type selfIssued struct {
	manager manager.Manager
	log     *slog.Logger
	// dir is where cert-controller looks for a sign that the certificate has arrived.
	dir     string
	current atomic.Pointer[tls.Certificate]
}

func newSelfIssued(namespace string, log *slog.Logger) (*selfIssued, error) {
	rest, err := config.GetConfig()
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate needs a Kubernetes API; pass --cert-dir to use your own: %w", err)
	}
	s := &selfIssued{log: log}
	s.manager, err = manager.New(rest, manager.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}},
			DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", secretName)},
	})
	if err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "secgroups-webhook"); err != nil {
		return nil, err
	}
	return s, rotator.AddRotator(s.manager, &rotator.CertRotator{
		SecretKey: types.NamespacedName{Namespace: namespace, Name: secretName}, CertDir: s.dir, IsReady: make(chan struct{}),
		CAName: "secgroups-webhook-ca", CAOrganization: "secgroups", DNSName: serviceName + "." + namespace + ".svc",
		Webhooks: []rotator.WebhookInfo{{Name: configurationName, Type: rotator.Validating}},
	})
}

func (s *selfIssued) run(ctx context.Context) error {
	defer os.RemoveAll(s.dir) //nolint:errcheck // it holds only the public certificate
	informer, err := s.manager.GetCache().GetInformer(ctx, &corev1.Secret{})
	if err != nil {
		return err
	}
	if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: s.load, UpdateFunc: func(_, next any) { s.load(next) }}); err != nil {
		return err
	}
	return s.manager.Start(ctx)
}

// load takes the Secret's certificate, or keeps the last one while the Secret has none.
func (s *selfIssued) load(object any) {
	data := object.(*corev1.Secret).Data
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err == nil {
		s.current.Store(&pair)
		err = os.WriteFile(filepath.Join(s.dir, corev1.TLSCertKey), data[corev1.TLSCertKey], 0o600)
	}
	if err != nil && len(data) > 0 {
		s.log.Warn("loading the certificate", "error", err.Error())
	}
}

func (s *selfIssued) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if pair := s.current.Load(); pair != nil {
		return pair, nil
	}
	return nil, errors.New("no certificate has been issued yet")
}
