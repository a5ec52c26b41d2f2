package azure

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/golang-jwt/jwt/v5"
)

// caller learns who we are from the token of the first request. Azure has no call that would tell us.
type caller struct {
	mu   sync.Mutex
	name string
}

type tokenClaims struct {
	jwt.RegisteredClaims
	User        string `json:"upn"`
	Guest       string `json:"unique_name"`
	Application string `json:"appid"`
}

// Do implements policy.Policy.
func (c *caller) Do(request *policy.Request) (*http.Response, error) {
	c.learn(strings.TrimPrefix(request.Raw().Header.Get("Authorization"), "Bearer "))
	return request.Next()
}

func (c *caller) learn(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.name != "" {
		return
	}
	var claims tokenClaims
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err == nil {
		c.name = cmp.Or(claims.User, claims.Guest, claims.Application)
	}
}

// Caller implements cloud.Driver.
func (d *Driver) Caller(context.Context) string {
	d.caller.mu.Lock()
	defer d.caller.mu.Unlock()
	return d.caller.name
}
