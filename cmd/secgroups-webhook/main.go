// Command secgroups-webhook warns when an edit would leave stale firewall rules or open a port to the world.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/webhook"
)

func main() {
	var o webhook.Options
	pflag.StringVar(&o.Host, "host", "", "address to listen on (default: all)")
	pflag.IntVar(&o.Port, "port", 9443, "port that serves /validate over TLS")
	pflag.StringVar((*string)(&o.Mode), "mode", string(webhook.Warn),
		"warn, or deny to refuse new policy, world-open, lockout and invalid-entry findings")
	pflag.StringVar(&o.CertDir, "cert-dir", "", "folder with tls.crt and tls.key (default: issue and rotate a certificate)")
	pflag.StringVar(&o.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), "secgroups-system"), "namespace of the Service and the certificate's Secret")
	pflag.StringVar(&o.StatusAddress, "status-address", "", "address that also serves /metrics, /healthz and /readyz without TLS, such as :8080")
	pflag.DurationVar(&o.ShutdownDelay, "shutdown-delay", 0, "how long to go on serving after SIGTERM")
	pflag.StringSliceVar(&o.ExemptUsers, "exempt-users", webhook.DefaultExemptUsers, "users whom only a policy refuses")
	policy := pflag.String("policy", "", "file with an AccessPolicy, which is reloaded (default: "+access.Variable+")")
	pflag.CommandLine.AddGoFlagSet(flag.CommandLine) // controller-runtime's --kubeconfig
	pflag.Parse()
	if o.Mode != webhook.Warn && o.Mode != webhook.Deny || pflag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "error: --mode is warn or deny, and there are no arguments; see --help")
		os.Exit(2)
	}

	var err error
	if o.PolicyFile, err = access.Path(*policy, pflag.CommandLine.Changed("policy")); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(2)
	}

	// The live heap is a few MiB, so by default the collector would run every few hundred reviews.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(175)
	}
	// Under costly reviews that pace would let garbage fill the pod, so the collector works harder near this size.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(180 << 20)
	}
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	if err := webhook.Run(signals.SetupSignalHandler(), o, log); err != nil {
		log.Error("stopped", "error", err.Error())
		os.Exit(1)
	}
}
