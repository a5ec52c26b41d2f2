package source

import (
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
)

// Kube holds kubectl's flags that lead to an API server. cli-runtime has such a type too, but links all of kustomize.
type Kube struct {
	// Path is the kubeconfig, or is empty for the usual ones.
	Path string
	clientcmd.ConfigOverrides
	extras []string
}

// Flags returns the flags that fill k.
func (k *Kube) Flags() *pflag.FlagSet {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.AuthOverrideFlags.Username = clientcmd.FlagInfo{}
	names.AuthOverrideFlags.Password = clientcmd.FlagInfo{}

	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&k.ConfigOverrides, flags, names)
	flags.StringVar(&k.Path, "kubeconfig", "", "Path to the kubeconfig file to use for CLI requests.")
	flags.StringArrayVar(&k.extras, "as-user-extra", nil, "KEY=VALUE to impersonate; may be repeated")
	return flags
}

// Loader reads the kubeconfig as kubectl does.
func (k *Kube) Loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.DefaultClientConfig = &clientcmd.DefaultClientConfig
	rules.ExplicitPath = k.Path

	overrides := k.ConfigOverrides
	overrides.ClusterDefaults = clientcmd.ClusterDefaults
	extras := map[string][]string{}
	for _, extra := range k.extras {
		key, value, _ := strings.Cut(extra, "=")
		extras[key] = append(extras[key], value)
		overrides.AuthInfo.ImpersonateUserExtra = extras
	}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
}
