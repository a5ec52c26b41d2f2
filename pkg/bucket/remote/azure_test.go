package remote

import "testing"

func TestTheURLNamesTheAzureAccount(t *testing.T) {
	const usual = "https://ours.blob.core.windows.net/state"
	for connection, want := range map[string]string{
		"": usual,
		"DefaultEndpointsProtocol=http;AccountName=other;AccountKey=a2V5":                   usual,
		"BlobEndpoint=https://other.blob.core.windows.net;SharedAccessSignature=sig=x":      usual,
		"AccountName=ours;AccountKey=a2V5;BlobEndpoint=https://other.blob.core.windows.net": usual,
		"AccountName=ours;AccountKey=a2V5;EndpointSuffix=core.chinacloudapi.cn":             "https://ours.blob.core.chinacloudapi.cn/state",
		"AccountName=ours;AccountKey=a2V5;BlobEndpoint=https://files.example.com":           "https://files.example.com/state",
		"BlobEndpoint=https://ours.blob.core.windows.net;SharedAccessSignature=sig=x":       usual + "?sig=x",
		"AccountName=other;AccountKey=a2V5;BlobEndpoint=http://127.0.0.1:10000/other":       usual,
	} {
		for _, name := range []string{"SAS_TOKEN", "DOMAIN", "PROTOCOL", "ACCOUNT", "IS_CDN", "IS_LOCAL_EMULATOR"} {
			t.Setenv("AZURE_STORAGE_"+name, "")
		}
		t.Setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
		t.Setenv("AZURE_STORAGEBLOB_CONNECTIONSTRING", "")
		t.Setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
		client, err := azureClient("ours", "state") // This makes no call.
		if err != nil {
			t.Fatalf("%q: %v", connection, err)
		}
		if client.URL() != want {
			t.Errorf("%q leads to %s, want %s", connection, client.URL(), want)
		}
	}
}
