package awssim

type callerIdentity struct {
	Account string `xml:"Account"`
	ARN     string `xml:"Arn"`
	UserID  string `xml:"UserId"`
}

// getCallerIdentity names the same user whatever the credentials are.
func getCallerIdentity(params) (*callerIdentity, error) {
	return &callerIdentity{Account: Account, ARN: "arn:aws:iam::" + Account + ":user/test", UserID: "AIDATESTUSER"}, nil
}
