package report

import (
	"io"
	"slices"
	"strings"
	"unicode"
)

// namePlaceholder stands for each cluster's own name, in a text about several.
const namePlaceholder = "<cluster>"

// generalize puts a placeholder wherever the cluster's name is a word of the text. Texts of two clusters that differ
// only in that name then come out equal.
func (c *Cluster) generalize(text string) string {
	// A name of digits could be a part of an address or a port.
	if !strings.ContainsFunc(c.Name, unicode.IsLetter) {
		return text
	}
	if c.Namespace != "" {
		text = replaceWord(text, c.Namespace+"-"+c.Name, "<namespace>-"+namePlaceholder)
	}
	return replaceWord(text, c.Name, namePlaceholder)
}

// replaceWord replaces a word wherever it is not a part of a longer one, or of a placeholder.
func replaceWord(text, word, replacement string) string {
	continuesWord := func(i int) bool {
		if i < 0 || i >= len(text) {
			return false
		}
		return text[i] == '<' || unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i]))
	}
	var out strings.Builder
	for i := 0; i < len(text); {
		if strings.HasPrefix(text[i:], word) && !continuesWord(i-1) && !continuesWord(i+len(word)) {
			out.WriteString(replacement)
			i += len(word)
		} else {
			out.WriteByte(text[i])
			i++
		}
	}
	return out.String()
}

// shortNames returns the names as words to be joined by spaces. A domain that many share is said once, as in
// "{a, b, c, d}.example.com".
func shortNames(names []string) []string {
	const fewestToShorten = 4
	domain := ""
	if len(names) >= fewestToShorten {
		domain = sharedDomain(names)
	}
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = strings.TrimSuffix(name, domain) + ","
	}
	last := len(words) - 1
	words[last] = strings.TrimSuffix(words[last], ",")
	if domain != "" {
		words[0] = "{" + words[0]
		words[last] += "}" + domain
	}
	return words
}

// sharedDomain returns the longest ending of all the names that starts with a dot, or "".
func sharedDomain(names []string) string {
	for i, letter := range names[0] {
		ending := names[0][i:]
		lacksIt := func(name string) bool { return !strings.HasSuffix(name, ending) }
		if letter == '.' && !slices.ContainsFunc(names, lacksIt) {
			return ending
		}
	}
	return ""
}

// writeNames lists clusters on as few lines as fit the terminal.
func writeNames(w io.Writer, indent string, names []string) {
	words := shortNames(names)
	line := indent + words[0]
	for _, word := range words[1:] {
		if len(line)+1+len(word) > lineWidth {
			Line(w, "%s", line)
			line = indent + word
		} else {
			line += " " + word
		}
	}
	Line(w, "%s", line)
}

// groupInOrder puts the items with equal keys together. Groups and their items keep the order in which they came.
func groupInOrder[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, known := index[k]; !known {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}
