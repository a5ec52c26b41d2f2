package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/tools/clientcmd"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/source"
	"secgroups.dev/kubectl-secgroups/pkg/source/store"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kinds"
	"secgroups.dev/kubectl-secgroups/pkg/spec/kops"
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

func (f *fileFlags) read(paths []string, stdin io.Reader) ([]*spec.Cluster, error) {
	objects, err := source.Files(paths, f.recursive, stdin)
	if err := errors.Join(err, kinds.Misspelt(objects)); err != nil {
		return nil, err
	}
	return kinds.Read(objects), nil
}

// specFlags say where the specs are, and which of them are meant.
type specFlags struct {
	fileFlags
	cloudFlags
	state, name, selector string
	all, allNamespaces    bool
	kube                  *genericclioptions.ConfigFlags
	kubeFlags             *pflag.FlagSet

	// server is set once specs have been read from an API server.
	server *source.APIServer
}

func (f *specFlags) add(cmd *cobra.Command) {
	f.fileFlags.add(cmd)
	f.cloudFlags.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.state, "state", "", "kOps state store (default: KOPS_STATE_STORE, or ~/.kops.yaml)")
	flags.StringVar(&f.name, "name", "", "cluster name, as for kops (default for a state store: KOPS_CLUSTER_NAME, or the kube context's cluster)")
	flags.BoolVar(&f.all, "all", false, "every cluster in the state store or namespace")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "every cluster in the API server")
	flags.StringVarP(&f.selector, "selector", "l", "", "only the clusters with these labels")

	f.kube, f.kubeFlags = genericclioptions.NewConfigFlags(false), pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	f.kube.CacheDir = nil // we keep no discovery cache
	f.kube.AddFlags(f.kubeFlags)
	f.kubeFlags.VisitAll(func(flag *pflag.Flag) { // the others work as in kubectl, and would drown the help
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
	explicit := f.files != nil || f.allNamespaces || f.selector != ""
	f.kubeFlags.VisitAll(func(flag *pflag.Flag) { explicit = explicit || flag.Changed })
	if f.state != "" || explicit {
		return f.state, nil
	}
	return store.Configured()
}

// load returns the selected clusters. It is an error if there are none.
func (f *specFlags) load(ctx context.Context, names []string, stdin io.Reader) ([]*spec.Cluster, error) {
	switch {
	case f.name != "" && len(names) > 0:
		return nil, errors.New("name the cluster either with --name or as an argument")
	case f.name != "":
		names = []string{f.name}
	}
	if f.all && len(names) > 0 {
		return nil, errors.New("give either names or --all")
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	url, err := f.storeURL()
	if err != nil {
		return nil, err
	}
	if url != "" && names == nil && !f.all && f.selector == "" {
		if names, err = f.defaultName(url); err != nil {
			return nil, err
		}
	}
	clusters, where, err := f.readAll(ctx, url, names, stdin)
	if err != nil {
		return nil, err
	}
	return selectClusters(clusters, names, selector, where)
}

// defaultName picks the cluster as kops does.
func (f *specFlags) defaultName(url string) ([]string, error) {
	name := os.Getenv("KOPS_CLUSTER_NAME")
	if name == "" {
		config, err := f.kube.ToRawKubeConfigLoader().RawConfig()
		if current := config.Contexts[cmp.Or(*f.kube.Context, config.CurrentContext)]; err == nil && current != nil {
			name = current.Cluster
		}
	}
	if name == "" {
		return nil, fmt.Errorf("which cluster in %s? Name it, set KOPS_CLUSTER_NAME, or pass --all", url)
	}
	return []string{name}, nil
}

func (f *specFlags) readAll(ctx context.Context, url string, names []string, stdin io.Reader) (clusters []*spec.Cluster, where string, err error) {
	var objects []*document.Object
	switch kubeContext, inKubernetes := strings.CutPrefix(url, "k8s://"); {
	case f.files != nil:
		clusters, err = f.read(f.files, stdin)
		return clusters, describeFiles(f.files), err
	case inKubernetes:
		// kOps keeps each cluster in a namespace named after it.
		*f.kube.Context = cmp.Or(strings.TrimSuffix(kubeContext, "/"), *f.kube.Context)
		namespaces := []string{""}
		if names != nil {
			namespaces = strings.Split(strings.ReplaceAll(strings.Join(names, "\n"), ".", "-"), "\n")
		}
		resources := slices.DeleteFunc(slices.Clone(kinds.Resources), func(r kinds.Resource) bool { return r.Group != kops.Group })
		objects, err = f.readServer(ctx, resources, namespaces, nil)
		where = url
	case url != "":
		var s *store.Store
		if s, err = f.openStore(ctx, url); err == nil {
			objects, err = s.Read(ctx, names)
		}
		where = url
	default:
		namespace := ""
		where = "any namespace"
		if !f.allNamespaces {
			namespace, _, _ = f.kube.ToRawKubeConfigLoader().Namespace() // readServer reports a broken kubeconfig
			where = fmt.Sprintf("namespace %q", namespace)
		}
		if objects, err = f.readServer(ctx, kinds.Resources, []string{namespace}, names); err == nil {
			where += " of " + f.server.Location
		}
	}
	return kinds.Read(objects), where, err
}

func describeFiles(files []string) string {
	if slices.Equal(files, []string{"-"}) {
		return document.Stdin
	}
	return strings.Join(files, ", ")
}

func (f *specFlags) openStore(ctx context.Context, url string) (*store.Store, error) {
	return store.Open(ctx, url, store.Options{OSCloud: f.osCloud, Timeout: f.timeout})
}

func (f *specFlags) readServer(ctx context.Context, resources []kinds.Resource, namespaces, names []string) ([]*document.Object, error) {
	config, err := f.kube.ToRESTConfig()
	// With no kubeconfig, client-go falls back to a port on localhost that nothing has served for years.
	if clientcmd.IsEmptyConfig(err) || err == nil && config.Host == "http://localhost:8080" && *f.kube.APIServer == "" {
		return nil, errors.New("no specs: pass -f FILE, set KOPS_STATE_STORE or --state, or set up a kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if f.server, err = source.NewAPIServer(config); err != nil {
		return nil, err
	}
	var objects []*document.Object
	for _, namespace := range slices.Compact(namespaces) {
		found, err := f.server.List(ctx, resources, namespace, names)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func selectClusters(all []*spec.Cluster, names []string, selector labels.Selector, where string) ([]*spec.Cluster, error) {
	named := func(c *spec.Cluster, name string) bool { return c.Name == name || c.Alias == name }
	var selected []*spec.Cluster
	for _, c := range all {
		// One that could not be read may be among those meant.
		matches := c.Object.Err != nil || selector.Matches(labels.Set(document.Strings(c.Object.Metadata.Labels)))
		if !c.Template && matches && (names == nil || slices.ContainsFunc(names, func(name string) bool { return named(c, name) })) {
			selected = append(selected, c)
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(selected, func(c *spec.Cluster) bool { return named(c, name) }) {
			return nil, fmt.Errorf("no cluster named %q in %s", name, where)
		}
	}
	switch {
	case len(selected) > 0:
		return selected, nil
	case slices.ContainsFunc(all, func(c *spec.Cluster) bool { return !c.Template }):
		return nil, fmt.Errorf("no cluster in %s has the labels %s", where, selector)
	}
	return nil, noCluster(where)
}

func noCluster(where string) error {
	return fmt.Errorf("no cluster in %s; looked for a kOps Cluster, an AzureCluster, an OpenStackCluster or a SecurityGroupSet", where)
}

// readPrevious reads --previous, and returns the earlier spec of each cluster that has one.
func (f *fileFlags) readPrevious(paths []string, clusters []*spec.Cluster, s streams) (map[*spec.Cluster]*spec.Cluster, error) {
	if paths == nil {
		return nil, nil
	}
	if slices.Contains(paths, "-") && slices.Contains(f.files, "-") {
		return nil, errors.New("only one of -f and --previous can read standard input")
	}
	earlier, err := f.read(paths, s.In)
	if err != nil {
		return nil, err
	}
	byName := map[[2]string][]*spec.Cluster{}
	for _, old := range earlier {
		byName[[2]string{old.Object.Kind, old.Name}] = append(byName[[2]string{old.Object.Kind, old.Name}], old)
	}
	previous := map[*spec.Cluster]*spec.Cluster{}
	for _, c := range clusters {
		for _, old := range byName[[2]string{c.Object.Kind, c.Name}] {
			a, b := old.Object.Namespace(), c.Object.Namespace()
			if old.Err == nil && (a == b || previous[c] == nil && (a == "" || b == "")) {
				previous[c] = old
			}
		}
		if previous[c] == nil && c.Err == nil {
			warn(s, "%s has no readable %s named %s, so it counts as new", describeFiles(paths), c.Object.Kind, c.Name)
		}
	}
	return previous, nil
}
