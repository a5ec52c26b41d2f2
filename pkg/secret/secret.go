// Package secret keeps what people put into URLs, such as passwords and signatures, out of messages.
package secret

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	userInfo = regexp.MustCompile(`://[^/\s]*(:\S*)?@`)
	query    = regexp.MustCompile(`\?[^\s"]+`)
)

// Hide returns an error whose text has no user information and no query in its URLs. It wraps the original.
func Hide(err error) error {
	if err == nil {
		return nil
	}
	return hidden{err}
}

type hidden struct{ error }

func (h hidden) Error() string {
	text := userInfo.ReplaceAllString(h.error.Error(), "://")
	return query.ReplaceAllString(text, "")
}

func (h hidden) Unwrap() error { return h.error }

// InURL reports whether a URL, with or without its scheme, has user information or a query. It does not parse the URL,
// because a key that holds a slash would then pass for a host and a path.
func InURL(url string) bool {
	if _, rest, found := strings.Cut(url, "://"); found {
		url = rest
	}
	host, path, _ := strings.Cut(url, "/")
	slashInPassword := strings.Contains(host, ":") && strings.Contains(path, "@")
	return strings.Contains(host, "@") || slashInPassword || strings.Contains(url, "?")
}

// CheckEndpoints refuses a variable that holds a URL with user information or a query. The clouds' SDKs have no use
// for either, and quote their endpoints in errors.
func CheckEndpoints(variables ...string) error {
	for _, name := range variables {
		if InURL(os.Getenv(name)) {
			return fmt.Errorf("%s has a user, a password or a query in its URL; remove it", name)
		}
	}
	return nil
}
