package access

import (
	"errors"
	"os"
)

// Variable names the policy file if no flag does.
const Variable = "SECGROUPS_POLICY"

// Path returns the file that --policy or the environment names, or "" if neither is given. An empty name is an error,
// so that a script's unset variable does not turn the policy off.
func Path(flag string, flagGiven bool) (string, error) {
	if flagGiven && flag == "" {
		return "", errors.New("--policy: the file name is empty")
	}
	if flagGiven {
		return flag, nil
	}

	path, isSet := os.LookupEnv(Variable)
	if isSet && path == "" {
		return "", errors.New(Variable + " is set and empty; name a policy file in it, or unset it")
	}
	return path, nil
}
