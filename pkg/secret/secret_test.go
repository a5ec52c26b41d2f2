package secret

import (
	"errors"
	"testing"
)

func TestInURL(t *testing.T) {
	for url, want := range map[string]bool{
		"s3://bucket/prefix":            false,
		"s3://bucket/alice@example.com": false,
		"http://127.0.0.1:9000/path":    false,
		"s3://token@bucket":             true,
		"s3://id:key@bucket":            true,
		"s3://id:k/e/y@bucket":          true,
		"id:key@minio.example.com":      true,
		"azureblob://a/c?sig=key":       true,
	} {
		if got := InURL(url); got != want {
			t.Errorf("InURL(%q) is %t, want %t", url, got, want)
		}
	}
}

func TestHide(t *testing.T) {
	for text, want := range map[string]string{
		`Get "https://id:k/ey@host/path?sig=key": refused`: `Get "https://host/path": refused`,
		`Get "https://token@host": refused`:                `Get "https://host": refused`,
		`reading s3://bucket/alice@example.com`:            `reading s3://bucket/alice@example.com`,
	} {
		original := errors.New(text)
		if got := Hide(original); got.Error() != want || !errors.Is(got, original) {
			t.Errorf("got %q, want %q, wrapping the original", got, want)
		}
	}
}
