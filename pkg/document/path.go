package document

import (
	"strconv"
	"strings"
)

// Field returns the path of a key under parent. A key that holds dots, such as an annotation's, goes in brackets.
func Field(parent, key string) string {
	switch {
	case strings.ContainsAny(key, ".["):
		return parent + "[" + key + "]"
	case parent == "":
		return key
	}
	return parent + "." + key
}

// Index returns the path of a list's entry.
func Index(parent string, i int) string { return parent + "[" + strconv.Itoa(i) + "]" }

// firstStep splits a path into its first key or index, and the rest.
func firstStep(path string) (step, rest string) {
	if inBrackets, ok := strings.CutPrefix(path, "["); ok {
		step, rest, _ = strings.Cut(inBrackets, "]")
	} else {
		end := strings.IndexAny(path+".", ".[")
		step, rest = path[:end], path[end:]
	}
	return step, strings.TrimPrefix(rest, ".")
}
