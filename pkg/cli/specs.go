package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/journal"
	"secgroups.dev/kubectl-secgroups/pkg/report"
	"secgroups.dev/kubectl-secgroups/pkg/source"
	"secgroups.dev/kubectl-secgroups/pkg/source/store"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// fileFlags are -f and -R.
type fileFlags struct {
	files     []string
	recursive bool
}

func (f *fileFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.files, "filename", "f", nil, "file or folder that holds specs, or - for standard input; may be repeated")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "read folders with their subfolders")
}

func (f *fileFlags) source(paths []string, stdin io.Reader) *source.Files {
	return &source.Files{Paths: paths, Recursive: f.recursive, Stdin: stdin}
}

// earlierSpecs is what --previous names.
type earlierSpecs struct {
	spec.Earlier
	// where is empty if the flag was not given.
	where string
}

func (f *fileFlags) readEarlier(paths []string, stdin io.Reader) (earlierSpecs, error) {
	if paths == nil {
		return earlierSpecs{}, nil
	}
	if slices.Contains(paths, "-") && slices.Contains(f.files, "-") {
		return earlierSpecs{}, errors.New("only one of -f and --previous can read standard input")
	}
	files := f.source(paths, stdin)
	found, err := files.Read(nil) // A file that was broken before the edit must not stop the edit that mends it.
	return earlierSpecs{spec.NewEarlier(found.Readings), files.String()}, err
}

// warnOfNew names the clusters that have no earlier spec.
func (e earlierSpecs) warnOfNew(s streams, readings []spec.Reading) {
	for _, r := range readings {
		if c := r.Cluster; e.where != "" && r.Err == nil && e.Of(c) == nil {
			warn(s, "%s has no readable %s named %s, so it counts as new", e.where, c.Object.Kind, c.Name)
		}
	}
}

// specFlags say where the specs are, and which of them are meant.
type specFlags struct {
	fileFlags
	cloudFlags
	state, name, selector string
	all, allNamespaces    bool
	kube                  *source.Kube
	kubeFlags             *pflag.FlagSet
}

func (f *specFlags) add(cmd *cobra.Command) {
	f.addWithoutPolicy(cmd)
	f.policy.add(cmd)
}

func (f *specFlags) addWithoutPolicy(cmd *cobra.Command) {
	f.fileFlags.add(cmd)
	f.addLogin(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.state, "state", "", "kOps state store (default: KOPS_STATE_STORE, or ~/.kops.yaml)")
	flags.StringVar(&f.name, "name", "", "cluster name, as for kops (default for a state store: KOPS_CLUSTER_NAME, or the kube context's cluster)")
	flags.BoolVar(&f.all, "all", false, "every cluster in the state store or namespace")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "every cluster in the API server")
	flags.StringVarP(&f.selector, "selector", "l", "", "only the clusters with these labels")

	f.kube = &source.Kube{}
	f.kubeFlags = f.kube.Flags()
	f.kubeFlags.VisitAll(func(flag *pflag.Flag) { // The others work as in kubectl, and would drown the help.
		flag.Hidden = !slices.Contains([]string{"kubeconfig", "context", "namespace"}, flag.Name)
	})
	flags.AddFlagSet(f.kubeFlags)
	cmd.MarkFlagsMutuallyExclusive("filename", "state")
	cmd.MarkFlagsMutuallyExclusive("filename", "all-namespaces")
	cmd.MarkFlagsMutuallyExclusive("state", "all-namespaces")
	cmd.ValidArgsFunction = f.completeNames
}

// storeURL returns the state store to read, or "". A flag that only an API server understands beats the environment.
func (f *specFlags) storeURL() (string, error) {
	explicit := f.files != nil || f.allNamespaces || f.selector != "" && !f.all
	f.kubeFlags.VisitAll(func(flag *pflag.Flag) { explicit = explicit || flag.Changed })
	if f.state != "" || explicit {
		return f.state, store.CheckURL(f.state)
	}
	return store.Configured()
}

// everything returns all the specs in the place that the flags lead to.
func (f *specFlags) everything(stdin io.Reader) (*source.Selection, error) {
	url, err := f.storeURL()
	return &source.Selection{
		Files:         f.source(f.files, stdin),
		Store:         url,
		Buckets:       f.buckets(),
		Kube:          f.kube,
		Flags:         f.placeFlags(),
		AllNamespaces: f.allNamespaces,
	}, err
}

// placeFlags returns the flags that a suggested command needs to reach the same specs and clouds.
func (f *specFlags) placeFlags() []string {
	var words []string
	for _, flag := range [][2]string{
		{"--state", f.state},
		{"--kubeconfig", f.kube.Path},
		{"--context", f.kube.CurrentContext},
		{"--os-cloud", f.connector.OSCloud},
	} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	return words
}

// showSkipped names on standard error the clusters that were left out, and puts them in the result.
func showSkipped(s streams, skipped source.Skipped, result *report.Result) {
	result.SkippedFiles = skipped.Files
	for _, n := range skipped.NotChecked {
		warn(s, "not checked: %s", n)
		result.NotChecked = append(result.NotChecked, report.NotChecked(n))
	}
}

// selection returns the specs that the flags and names mean.
func (f *specFlags) selection(names []string, stdin io.Reader) (*source.Selection, error) {
	switch {
	case f.name != "" && len(names) > 0:
		return nil, errors.New("name the cluster either with --name or as an argument")
	case f.name != "":
		names = []string{f.name}
	}
	if f.all && len(names) > 0 {
		return nil, errors.New("give either names or --all")
	}
	s, err := f.everything(stdin)
	if err != nil {
		return nil, err
	}
	if s.Labels, err = labels.Parse(f.selector); err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	s.Names = slices.Compact(slices.Sorted(slices.Values(names)))
	if s.Store != "" && s.Names == nil && !f.all && f.selector == "" {
		name := cmp.Or(store.DefaultName(), f.contextCluster())
		if name == "" {
			return nil, fmt.Errorf("which cluster in %s? Name it, set KOPS_CLUSTER_NAME, or pass --all", s.Store)
		}
		s.Names = []string{name}
	}
	return s, nil
}

// contextCluster returns the cluster of the kube context, or "".
func (f *specFlags) contextCluster() string {
	config, err := f.kube.Loader().RawConfig()
	if current := config.Contexts[cmp.Or(f.kube.CurrentContext, config.CurrentContext)]; err == nil && current != nil {
		return current.Cluster
	}
	return ""
}

// writingEngine returns the engine for a command that writes, or shows what would be written. With a policy, objects
// from all namespaces are strangers'.
func (f *specFlags) writingEngine(record journal.Store) *engine.Engine {
	e := f.engine(record)
	if f.allNamespaces && e.Policy != nil {
		e.Trust = engine.Tenants
	}
	return e
}
