package azure

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/secret"
)

// environment returns a cloud's settings by the name that CAPZ gives it, or else by AZURE_ENVIRONMENT.
func environment(name string) (azcloud.Configuration, error) {
	name = cmp.Or(name, os.Getenv("AZURE_ENVIRONMENT"), "AzurePublicCloud")
	known, ok := map[string]azcloud.Configuration{
		"azurepubliccloud": azcloud.AzurePublic, "azurecloud": azcloud.AzurePublic, "azurechinacloud": azcloud.AzureChina,
		"azureusgovernmentcloud": azcloud.AzureGovernment, "azureusgovernment": azcloud.AzureGovernment,
	}[strings.ToLower(name)]
	manager := known.Services[azcloud.ResourceManager]
	if endpoint := os.Getenv("AZURE_RESOURCE_MANAGER_ENDPOINT"); endpoint != "" {
		manager = azcloud.ServiceConfiguration{Endpoint: endpoint, Audience: cmp.Or(os.Getenv("AZURE_RESOURCE_MANAGER_AUDIENCE"), manager.Audience, endpoint)}
	} else if !ok {
		return known, fmt.Errorf("unknown Azure environment %q; use AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud, or set AZURE_RESOURCE_MANAGER_ENDPOINT", name)
	}
	return azcloud.Configuration{
		ActiveDirectoryAuthorityHost: cmp.Or(os.Getenv("AZURE_AUTHORITY_HOST"), known.ActiveDirectoryAuthorityHost),
		Services:                     map[azcloud.ServiceName]azcloud.ServiceConfiguration{azcloud.ResourceManager: manager},
	}, nil
}

// Connect returns the driver for a subscription, with the user's own login from the SDK's default chain.
func Connect(account cloud.Account, timeout time.Duration) (*Driver, error) {
	subscription := cmp.Or(account.Subscription, os.Getenv("AZURE_SUBSCRIPTION_ID"))
	if subscription == "" {
		return nil, errors.New("no Azure subscription: the spec names none; add it, or set AZURE_SUBSCRIPTION_ID")
	}
	if err := secret.CheckEndpoints("AZURE_RESOURCE_MANAGER_ENDPOINT", "AZURE_AUTHORITY_HOST"); err != nil {
		return nil, err
	}
	settings, err := environment(account.Environment)
	if err != nil {
		return nil, err
	}
	endpoint, err := url.Parse(settings.Services[azcloud.ResourceManager].Endpoint)
	if err != nil || endpoint.Host == "" {
		return nil, errors.New("AZURE_RESOURCE_MANAGER_ENDPOINT is not a URL; write it like https://management.example.com")
	}
	options := azcore.ClientOptions{Cloud: settings, Retry: policy.RetryOptions{MaxRetries: 5, RetryDelay: 200 * time.Millisecond, TryTimeout: timeout}}
	credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: options,
		// A private cloud's authority is unknown to the public one, which the SDK would ask about it.
		DisableInstanceDiscovery: os.Getenv("AZURE_RESOURCE_MANAGER_ENDPOINT") != "",
	})
	if err != nil {
		return nil, fmt.Errorf("finding an Azure login: %w", err)
	}

	// On a 401 the SDK drops its token but does not try again, so we add that to its usual list.
	options.Retry.StatusCodes = []int{http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	address, _ := netip.ParseAddr(endpoint.Hostname()) // a name is not loopback
	options.InsecureAllowCredentialWithHTTP = address.IsLoopback()
	who := &caller{}
	options.PerRetryPolicies = []policy.Policy{oneHost(endpoint.Host), who}
	client, err := arm.NewClient("kubectl-secgroups", "v0.0.0", credential, &arm.ClientOptions{ClientOptions: options, DisableRPRegistration: true})
	if err != nil {
		return nil, fmt.Errorf("setting up the Azure client: %w", err)
	}
	identity := cloud.Identity{Cloud: cloud.Azure, Noun: "subscription", ID: strings.ToLower(subscription), Region: endpoint.Hostname()}
	private := os.Getenv("AZURE_RESOURCE_MANAGER_ENDPOINT") != ""
	return &Driver{client: client, identity: identity, caller: who, private: private}, nil
}

// oneHost sends every request to the configured endpoint. The poller would take the token to any URL that a reply names.
type oneHost string

func (h oneHost) Do(request *policy.Request) (*http.Response, error) {
	request.Raw().URL.Host, request.Raw().Host = string(h), string(h)
	return request.Next()
}
