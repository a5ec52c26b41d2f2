package aws

import (
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// mfaSessionLength is what the AWS CLI asks for, and every role allows. The SDK's default is 15 minutes.
const mfaSessionLength = time.Hour

// MFA holds the sessions that took a code, so that all regions and buckets of a run share one. AWS accepts each code
// only once. It is safe for concurrent use.
type MFA struct {
	// AskCode asks the user for the current code of a device.
	AskCode func(device string) (string, error)

	mu       sync.Mutex
	sessions map[mfaRole]mfaSession
}

type mfaRole struct{ device, role, externalID string }

// mfaSession is the outcome of one question. A failure is kept too, or each cluster of a fleet would ask again.
type mfaSession struct {
	reply *sts.AssumeRoleOutput
	err   error
}

func (s mfaSession) expired() bool {
	return s.err == nil && time.Now().After(aws.ToTime(s.reply.Credentials.Expiration))
}

// mfaError is a failure to get a session with a code.
type mfaError struct {
	role  string
	cause error
}

func (e *mfaError) Error() string {
	return fmt.Sprintf("assuming %s, for which the AWS profile has mfa_serial: %v", e.role, e.cause)
}

// session returns the role's session. If there is none, it puts a code into the input and calls assume.
func (m *MFA) session(in *sts.AssumeRoleInput, assume func() (*sts.AssumeRoleOutput, error)) (*sts.AssumeRoleOutput, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := mfaRole{aws.ToString(in.SerialNumber), aws.ToString(in.RoleArn), aws.ToString(in.ExternalId)}
	if s, found := m.sessions[key]; found && !s.expired() {
		return s.reply, s.err
	}

	var s mfaSession
	code, err := m.code(key.device)
	if err == nil {
		in.TokenCode = &code
		s.reply, err = assume()
	}
	if err != nil {
		s.err = &mfaError{key.role, explain(err)}
	}
	if m.sessions == nil {
		m.sessions = map[mfaRole]mfaSession{}
	}
	m.sessions[key] = s
	return s.reply, s.err
}

var sixDigits = regexp.MustCompile(`^\d{6}$`)

func (m *MFA) code(device string) (string, error) {
	if m.AskCode == nil {
		return "", errors.New("there is no way to ask for the code")
	}
	code, err := m.AskCode(device)
	if err == nil && !sixDigits.MatchString(code) {
		// STS would quote it in its refusal, and it may be a password that was typed by habit.
		return "", errors.New("an MFA code has six digits")
	}
	return code, err
}
