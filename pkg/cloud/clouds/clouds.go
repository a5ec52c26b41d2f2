// Package clouds is the one list of the clouds that we write.
package clouds

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/cloud"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/aws"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/azure"
	"secgroups.dev/kubectl-secgroups/pkg/cloud/openstack"
)

// DefaultAWSRuleLimit is the usual value of Connector.AWSRuleLimit.
const DefaultAWSRuleLimit = aws.DefaultRuleLimit

// Connector logs in to clouds, once for each account. It is safe for concurrent use.
type Connector struct {
	// OSCloud is the clouds.yaml entry for an account that names none.
	OSCloud string
	// Timeout bounds one try of one call.
	Timeout      time.Duration
	AWSRuleLimit int
	// MFA holds the AWS sessions that took a code. Buckets can share it.
	MFA aws.MFA

	mu      sync.Mutex
	drivers map[cloud.Account]login
}

// loginLife is how long a login is used. A process that runs for days then follows rotated credentials and moved
// endpoints, and drops what a driver has cached.
const loginLife = 15 * time.Minute

type login struct {
	driver cloud.Driver
	made   time.Time
}

// Default fills in what an account leaves to the user's flags, so that the record holds all of it.
func (c *Connector) Default(account cloud.Account) cloud.Account {
	if account.Cloud == cloud.OpenStack {
		account.Profile = cmp.Or(account.Profile, c.OSCloud)
	}
	return account
}

// Override lets the user's flags beat an account from the record, whose entry may have another name here.
func (c *Connector) Override(account cloud.Account) cloud.Account {
	if account.Cloud == cloud.OpenStack {
		account.Profile = cmp.Or(c.OSCloud, account.Profile)
	}
	return account
}

// Connect returns the driver for an account.
func (c *Connector) Connect(ctx context.Context, account cloud.Account) (cloud.Driver, error) {
	c.mu.Lock()
	known := c.drivers[account]
	c.mu.Unlock()
	if time.Since(known.made) < loginLife {
		return known.driver, nil
	}
	driver, err := c.login(ctx, account)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.drivers == nil {
		c.drivers = map[cloud.Account]login{}
	}
	c.drivers[account] = login{driver, time.Now()}
	return driver, nil
}

func (c *Connector) login(ctx context.Context, account cloud.Account) (cloud.Driver, error) {
	switch account.Cloud {
	case cloud.AWS:
		settings := aws.Login{Profile: account.Profile, Region: account.Region, Timeout: c.Timeout, MFA: &c.MFA}
		return aws.Connect(ctx, settings, c.AWSRuleLimit)
	case cloud.Azure:
		return azure.Connect(account, c.Timeout)
	case cloud.OpenStack:
		credentials, err := openstack.LoadCredentials(account, c.OSCloud)
		if err != nil {
			return nil, err
		}
		return openstack.Connect(ctx, credentials, c.Timeout)
	}
	return nil, fmt.Errorf("%q is not a cloud that this release knows", account.Cloud)
}

// Forget drops an account's login, so that the next one reads the credentials again.
func (c *Connector) Forget(account cloud.Account) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.drivers, account)
}
