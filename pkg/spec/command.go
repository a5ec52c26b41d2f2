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
	o := c.Object
	words := []string{c.Name}
	if o.Place == document.APIServer && o.Namespace() != "" {
		words = append(words, "-n", o.Namespace())
	}
	words = append(words, o.Flags...)
	if o.Alone {
		words = o.Flags
	}
	command := "kubectl secgroups sync"
	for _, word := range words {
		if !flagName.MatchString(word) {
			word = ShellWord(word)
		}
		command += " " + word
	}
	if c.Unmanaged != "" {
		command += " --include-unmanaged"
	}
	return command
}

var flagName = regexp.MustCompile(`^--?[A-Za-z][a-z-]*$`)
