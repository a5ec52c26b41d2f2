//go:build e2e

package e2e

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"secgroups.dev/kubectl-secgroups/e2e/internal/faultproxy"
)

// putting turns a function that stores one file into one that stores a cluster, under the prefix "kops".
func putting(put func(key, text string)) func(string, lists) {
	return func(name string, l lists) {
		for key, text := range storeFiles(name, l) {
			put("kops/"+key, text)
		}
	}
}

// startS3 makes a bucket named "state", and returns a function that stores a file in it.
func startS3(t testing.TB) (put func(key, text string), endpoint string) {
	endpoint = startMoto(t)
	client := s3.NewFromConfig(awsConfig(endpoint), func(o *s3.Options) { o.UsePathStyle = true })
	_, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("state")})
	must(t, err)
	return func(key, text string) {
		_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("state"), Key: &key, Body: strings.NewReader(text)})
		must(t, err)
	}, endpoint
}

// newS3 returns a bucket named "state", the proxy in front of it, and the proxy's URL.
func newS3(t testing.TB) (put func(string, lists), proxy *faultproxy.Proxy, endpoint string) {
	putFile, direct := startS3(t)
	proxy = faultproxy.New(t)
	return putting(putFile), proxy, proxy.Front(direct)
}

func TestFleetInS3(t *testing.T) {
	t.Parallel()
	o := newOpenStack(t)
	put, bucket, endpoint := newS3(t)
	u := o.with(awsEnv(endpoint)...).with("KOPS_STATE_STORE=s3://state/kops")
	formerColleague(o, u, put)

	compatible := o.with("S3_ENDPOINT="+endpoint, "S3_ACCESS_KEY_ID=test", "S3_SECRET_ACCESS_KEY=aws-secret-key")
	compatible.run(0, "diff", "--state", "do://state/kops/", fleetName(0)).says("from do://state/kops/" + fleetName(0) + "/config")
	u.run(2, "diff", "--state", "s3://missing", "--all").says("s3://missing")
	equal(t, "writes to the bucket", bucket.Writes(), 0)
	for _, c := range bucket.Calls() {
		if query := c.URL.Query(); strings.Contains(c.URL.String(), "backups") || query.Has("list-type") && query.Get("delimiter") != "/" {
			t.Errorf("%s reaches the backups", c.URL)
		}
	}
}

// TestOtherStores reads two clusters, one by name and then both, from each of the other kinds of bucket.
func TestOtherStores(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T, *openStack) (env []string, put func(key, text string)){
		"swift": func(_ *testing.T, o *openStack) ([]string, func(string, string)) {
			o.call(http.MethodPut, o.swift+"/state", nil, nil)
			return []string{"KOPS_STATE_STORE=swift://state/kops"}, func(key, text string) { o.call(http.MethodPut, o.swift+"/state/"+key, []byte(text), nil) }
		},
		"gs": func(t *testing.T, o *openStack) ([]string, func(string, string)) {
			port := freePort(t)
			host := "127.0.0.1:" + port
			o.serve(port, "fake-gcs-server", "-scheme", "http", "-backend", "memory", "-host", "127.0.0.1", "-port", port, "-public-host", host)
			o.call(http.MethodPost, "http://"+host+"/storage/v1/b", object{"name": "state"}, nil)
			return []string{"KOPS_STATE_STORE=gs://state/kops", "STORAGE_EMULATOR_HOST=" + host}, func(key, text string) {
				o.call(http.MethodPost, "http://"+host+"/upload/storage/v1/b/state/o?uploadType=media&name="+url.QueryEscape(key), []byte(text), nil)
			}
		},
		"azureblob": func(t *testing.T, o *openStack) ([]string, func(string, string)) {
			port, key := freePort(t), base64.StdEncoding.EncodeToString([]byte("the key of a test's own account"))
			o.with("AZURITE_ACCOUNTS=account:"+key).serve(port, "azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port,
				"--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry", "--silent")
			credential, err := azblob.NewSharedKeyCredential("account", key)
			must(t, err)
			client, err := azblob.NewClientWithSharedKeyCredential("http://127.0.0.1:"+port+"/account", credential, nil)
			must(t, err)
			_, err = client.CreateContainer(t.Context(), "state", nil)
			must(t, err)
			readOnly, err := sas.BlobSignatureValues{ContainerName: "state", Permissions: "rl", ExpiryTime: time.Now().Add(time.Hour)}.SignWithSharedKey(credential)
			must(t, err)
			return []string{"KOPS_STATE_STORE=azureblob://account/state/kops", "AZURE_STORAGE_SAS_TOKEN=" + readOnly.Encode(), "AZURE_STORAGE_DOMAIN=127.0.0.1:" + port, "AZURE_STORAGE_PROTOCOL=http", "AZURE_STORAGE_IS_LOCAL_EMULATOR=true"},
				func(key, text string) {
					_, err := client.UploadBuffer(t.Context(), "state", key, []byte(text), nil)
					must(t, err)
				}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOpenStack(t)
			o.addFleet(2)
			env, put := open(t, o)
			putting(put)(fleetName(0), both(office))
			putting(put)(fleetName(1), both(branch))
			u := o.with(env...)
			u.with("KOPS_CLUSTER_NAME="+fleetName(0)).run(0, "diff").says("from " + name + "://")
			u.run(2, "diff", "typo.example.com").says("no such cluster")
			u.run(0, "sync", "--all", "--yes").says("in 1 of 2 clusters")
			o.admits("nodes."+fleetName(1), "tcp/22", branch)
		})
	}
}
