package aws

import (
	"io"
	"net/http"
	"strings"
	"testing"

	smithyhttp "github.com/aws/smithy-go/transport/http"
)

func TestABodyThatTheSDKHasClosedEndsCleanly(t *testing.T) {
	request, err := smithyhttp.NewStackRequest().(*smithyhttp.Request).SetStream(strings.NewReader("Action=Test"))
	if err != nil {
		t.Fatal(err)
	}
	request.URL.Host = "127.0.0.1"
	var body io.Reader
	quick := smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) {
		body = r.Body
		_, err := io.Copy(io.Discard, body)
		return &http.Response{Body: http.NoBody}, err
	})
	handler := smithyhttp.NewClientHandlerWithOptions(SteadyClient{quick})
	if _, _, err := handler.Handle(t.Context(), request); err != nil {
		t.Fatal(err)
	}

	// This is how net/http checks that a body is no longer than it was said to be.
	if _, err := io.Copy(io.Discard, body); err != nil {
		t.Errorf("net/http would drop the connection: %v", err)
	}
}
