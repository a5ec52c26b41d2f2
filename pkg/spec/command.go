package spec

import (
	"regexp"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

var plainWord = regexp.MustCompile(`^[\w./:@+=][\w./:@+=-]*$`)

// ShellWord quotes a word, so that a command that holds it can be pasted.
func ShellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// SyncCommand returns the command that syncs a cluster from where it was read.
func SyncCommand(c *Cluster) string {
	command := "kubectl secgroups sync " + ShellWord(c.Name)
	switch o := c.Object; {
	case o.Place == document.APIServer && o.Namespace() != "":
		command += " -n " + ShellWord(o.Namespace())
	case o.Place == document.File && o.Location != document.Stdin:
		command = "kubectl secgroups sync -f " + ShellWord(o.Location)
	}
	if c.Unmanaged != "" {
		command += " --include-unmanaged"
	}
	return command
}
