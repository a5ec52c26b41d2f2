package remote

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
)

func openAzure(ctx context.Context, account, containerName string) (*blob.Bucket, error) {
	if os.Getenv("AZURE_STORAGE_ACCOUNT") != "" || containerName == "" {
		return nil, errors.New("since kOps 1.36 the form is azureblob://ACCOUNT/CONTAINER, with AZURE_STORAGE_ACCOUNT unset")
	}
	client, err := azureClient(account, containerName)
	if err != nil {
		return nil, err
	}
	return azureblob.OpenBucket(ctx, client, nil)
}

// azureClient logs in with a shared access signature, else a connection string for the account, else the default chain.
// gocloud's own client would go to whichever account a connection string names.
func azureClient(account, containerName string) (*container.Client, error) {
	options := azureblob.NewDefaultServiceURLOptions()
	connection := cmp.Or(os.Getenv("AZURE_STORAGE_CONNECTION_STRING"), os.Getenv("AZURE_STORAGEBLOB_CONNECTIONSTRING"))
	if connection != "" && options.SASToken == "" {
		client, err := container.NewClientFromConnectionString(connection, containerName, nil)
		if err != nil {
			return nil, errors.New("AZURE_STORAGE_CONNECTION_STRING is not a connection string; correct it or unset it")
		}
		if strings.EqualFold(cmp.Or(accountInURL(client.URL()), options.AccountName), account) {
			return client, nil
		}
	}

	// These two may have come from the connection string.
	options.AccountName = account
	options.Protocol = os.Getenv("AZURE_STORAGE_PROTOCOL")
	service, err := azureblob.NewServiceURL(options)
	if err != nil {
		return nil, err
	}
	address, err := url.JoinPath(string(service), containerName)
	if err != nil {
		return nil, err
	}
	if options.SASToken != "" {
		return container.NewClientWithNoCredential(address, nil)
	}
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, credential, nil)
}

// accountInURL returns the storage account that a URL leads to, or "" if it has a custom domain.
func accountInURL(address string) string {
	parts, err := azblob.ParseURL(address)
	if err != nil {
		return ""
	}
	if strings.Contains(parts.Host, ".blob.") {
		account, _, _ := strings.Cut(parts.Host, ".")
		return account
	}
	return parts.IPEndpointStyleInfo.AccountName
}
