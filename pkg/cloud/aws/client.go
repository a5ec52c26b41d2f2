package aws

import (
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// SteadyClient keeps the SDK from losing a reply that comes quickly, and so from sending a call twice.
//
// The SDK closes a request's body once the head of the reply is in. If net/http only then checks that the body has
// ended, the body's WriteTo returns io.EOF. That counts as a failed write, and closes the connection under the reply.
type SteadyClient struct{ aws.HTTPClient }

// Do hides the body's WriteTo. From Read, io.EOF is an ordinary end.
func (c SteadyClient) Do(request *http.Request) (*http.Response, error) {
	plain := *request
	if _, ok := request.Body.(io.WriterTo); ok && request.Body != http.NoBody {
		plain.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.HTTPClient.Do(&plain)
}
