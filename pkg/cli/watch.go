package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/dynamic"

	"secgroups.dev/kubectl-secgroups/pkg/access"
	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/source"
	"secgroups.dev/kubectl-secgroups/pkg/watch"
)

type watchOptions struct {
	streams
	specFlags
	record                  recordFlags
	enforce, listen         string
	interval                time.Duration
	leaderElect, closeWorld bool
}

func newWatch(s streams) *cobra.Command {
	o := &watchOptions{streams: s}
	cmd := &cobra.Command{
		Use:   "watch [NAME...]",
		Short: "Keep checking firewalls, and optionally sync them",
		Long: `Checks each cluster after every edit, at each interval and when a grant ends, until it is stopped. It logs what it
finds as JSON lines, and shows clusters in an API server as Firewall objects. It only reports unless --enforce is given.
Every guard applies, and no flag passes one.

Exits with 0 when it is stopped, and with 2 if it cannot start or loses its lease.`,
		Example: `  # Report on every cluster in a kOps state store, and end grants on time
  kubectl secgroups watch --state "$KOPS_STATE_STORE" --all --enforce grants`,
		RunE: func(cmd *cobra.Command, names []string) error { return o.run(cmd, names) },
	}
	o.specFlags.add(cmd)
	o.record.add(cmd)
	o.record.addReason(cmd)

	flags := cmd.Flags()
	flags.StringVar(&o.enforce, "enforce", string(watch.None), "what to write: none, grants (remove those that end) or all (sync)")
	flags.BoolVar(&o.closeWorld, "close-world", false, "with --enforce all, also remove foreign rules that open a sensitive port to everyone")
	flags.DurationVar(&o.interval, "interval", time.Minute, "how often clouds, files and stores are read")
	flags.StringVar(&o.listen, "listen", "", "address that serves /metrics, /healthz and /readyz, such as :8080")
	flags.BoolVar(&o.leaderElect, "leader-elect", false, "let one replica act at a time, through a Lease")
	o.addRuleLimit(cmd)
	return cmd
}

func (o *watchOptions) validate() error {
	switch enforce := watch.Enforce(o.enforce); {
	case !slices.Contains([]watch.Enforce{watch.None, watch.Grants, watch.All}, enforce):
		return fmt.Errorf("--enforce: %q is not a level; use none, grants or all", o.enforce)
	case o.closeWorld && enforce != watch.All:
		return errors.New("--close-world needs --enforce all")
	case o.interval <= 0:
		return errors.New("--interval must be more than 0; write it like 30s or 5m")
	}
	return nil
}

func (o *watchOptions) run(cmd *cobra.Command, names []string) error {
	if err := o.validate(); err != nil {
		return err
	}
	selection, err := o.selection(names, o.In)
	if err != nil {
		return err
	}

	log := slog.New(slog.NewJSONHandler(o.ErrOut, nil))
	w := o.watcher(selection, log)
	// A mistake in these would otherwise show only in the log, and much later.
	if w.Engine.Journal, err = w.OpenRecord(cmd.Context()); err != nil {
		return err
	}
	if err := checkRecordAtStart(cmd.Context(), w); err != nil {
		return err
	}
	if _, err := selection.Files.Read(nil); err != nil {
		return err
	}

	if o.policy.loaded != nil {
		w.PolicyFile = &access.File{Path: o.policy.path}
		if w.Engine.Policy, err = w.PolicyFile.Load(); err != nil {
			return err
		}
	} else if o.allNamespaces {
		log.Warn("with --all-namespaces, every cluster is refused until --policy ties it to its namespace")
	}

	process, err := o.process(selection, w)
	if err != nil {
		return err
	}
	return process.Run(cmd.Context(), w, log)
}

// checkRecordAtStart stops a watcher that is to write and could save no run, since it would never write anything.
func checkRecordAtStart(ctx context.Context, w *watch.Watcher) error {
	if w.Enforce == watch.None {
		return nil
	}
	// A shared record that fails once stays given up on, so the check does not use the one that the passes will.
	record, err := w.OpenRecord(ctx)
	if err != nil {
		return err
	}
	warning, err := checkRecord(ctx, record)
	if err != nil {
		return fmt.Errorf("--enforce needs a record, and no run can be saved in %s; fix that or pass another --journal: %w",
			record, err)
	}
	if warning != nil {
		w.Log.Warn("the shared record is down; until it is back, runs are saved only in the state folder",
			"record", record.String(), "error", warning.Error())
	}
	return nil
}

func (o *watchOptions) watcher(selection *source.Selection, log *slog.Logger) *watch.Watcher {
	w := &watch.Watcher{
		Source:     selection,
		Engine:     *o.engine(nil),
		Forget:     o.connector.Forget,
		Author:     o.record.author(),
		Enforce:    watch.Enforce(o.enforce),
		CloseWorld: o.closeWorld,
		Interval:   o.interval,
		Log:        log,
	}
	w.Author.Reason = cmp.Or(w.Author.Reason, "watch --enforce "+o.enforce)
	w.OpenRecord = func(ctx context.Context) (journal.Store, error) {
		record, _, err := o.record.open(ctx, o.buckets())
		return record, err
	}

	switch {
	case o.allNamespaces:
		w.Engine.Trust = engine.Tenants
	case selection.InAPIServer():
		w.Engine.Trust = engine.Namespace
	}
	return w
}

// process connects to an API server only if the specs, the election or a pod's Firewalls need one.
func (o *watchOptions) process(selection *source.Selection, w *watch.Watcher) (watch.Process, error) {
	p := watch.Process{Listen: o.listen}
	pod := os.Getenv("POD_NAMESPACE")
	showsFirewalls := selection.InAPIServer() || pod != ""
	if !showsFirewalls && !o.leaderElect {
		return p, nil
	}

	var err error
	if p.Kube, err = selection.KubeConfig(); err != nil && !selection.InAPIServer() {
		return p, errors.New("--leader-elect and POD_NAMESPACE need an API server; set up a kubeconfig that kubectl can use")
	} else if err != nil {
		return p, err
	}
	namespace, _, _ := o.kube.Loader().Namespace() // KubeConfig has reported a broken one.
	if o.leaderElect {
		p.Lease, p.LeaseNamespace = o.lease(selection, namespace), cmp.Or(pod, namespace)
	}
	if showsFirewalls {
		client, err := dynamic.NewForConfig(p.Kube)
		if err != nil {
			return p, err
		}
		w.Firewalls = watch.NewFirewalls(client, pod, w.Log)
	}
	return p, nil
}

// lease is the same for replicas that watch the same clusters, and differs between shards.
func (o *watchOptions) lease(s *source.Selection, namespace string) string {
	if o.allNamespaces || !s.InAPIServer() {
		namespace = ""
	}
	watched := fmt.Sprintf("%q %q %q %q %q", s.Files.Paths, s.Store, s.Names, s.Labels.String(), namespace)
	return fmt.Sprintf("secgroups-watch-%.5x", sha256.Sum256([]byte(watched)))
}
