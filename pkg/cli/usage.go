package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// The messages in this file replace those of the flag library. They never repeat a flag's value or an argument,
// because either may hold a secret.

// leadingWord matches as much of a mistyped flag or command as is safe to repeat.
var leadingWord = regexp.MustCompile(`^[\w-]*`)

// readsRecord is the annotation of a command that works from the record, and takes no spec.
const readsRecord = "reads-record"

func usageError(cmd *cobra.Command, message string) error {
	return fmt.Errorf("%s; see %s --help", message, cmd.CommandPath())
}

func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	message := "unknown command"
	if leadingWord.FindString(args[0]) == args[0] {
		message += fmt.Sprintf(" %q", args[0])
	}
	root.SuggestionsMinimumDistance = 2
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("%s; did you mean %s?", message, near[0])
	}
	return usageError(root, message)
}

func explainFlagError(cmd *cobra.Command, err error) error {
	// The flags of a mistyped command are parsed as the root's, and the command is the first thing to correct.
	if args := cmd.Flags().Args(); !cmd.HasParent() && len(args) > 0 {
		return refuseUnknownCommand(cmd, args)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return explainUnknownFlag(cmd, unknown)
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return usageError(cmd, "--"+missing.GetFlag().Name+" needs a value")
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return usageError(cmd, "--"+invalid.GetFlag().Name+" "+explainValue(invalid))
	}
	return usageError(cmd, "a flag is malformed: write it as --name or --name=value")
}

func explainUnknownFlag(cmd *cobra.Command, unknown *pflag.NotExistError) error {
	name := leadingWord.FindString(unknown.GetSpecifiedName())
	message := "unknown flag --" + name
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		// The letters after the first are a value, or the rest of a long name that was given only one dash.
		message = "unknown flag -" + unknown.GetSpecifiedName()
		name = leadingWord.FindString(letters)
	}
	if cmd.Annotations[readsRecord] != "" && slices.Contains([]string{"f", "filename"}, unknown.GetSpecifiedName()) {
		return fmt.Errorf("%s: %s reads the record and needs no spec; to choose a cluster, give its name: %s NAME",
			message, cmd.Name(), cmd.CommandPath())
	}
	if near := nearestFlag(cmd, name); near != "" {
		return fmt.Errorf("%s; did you mean --%s?", message, near)
	}
	return usageError(cmd, message)
}

// nearestFlag returns the flag that a name misspells or abbreviates, or "".
func nearestFlag(cmd *cobra.Command, name string) string {
	const shortestHint = 3
	if len(name) < shortestHint {
		return ""
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	nearest, distance := spec.Nearest(name, names)
	if distance <= 1 || distance == 2 && len(name) > 3 {
		return nearest
	}
	if i := slices.IndexFunc(names, func(known string) bool { return strings.HasPrefix(known, name) }); i >= 0 {
		return names[i]
	}
	return ""
}

// explainValue ends a sentence that starts with the flag's name.
func explainValue(invalid *pflag.InvalidValueError) string {
	if errors.Is(invalid, errRepeated) {
		return errRepeated.Error()
	}
	switch invalid.GetFlag().Value.Type() {
	case "format":
		return "has no such format: " + invalid.Unwrap().Error()
	case "bool":
		return "takes no value, or true or false"
	case "int":
		return "takes a whole number"
	case "duration":
		return "takes a time with its unit, such as 30s or 2m"
	case "stringSlice":
		return "takes values with commas between them, and no stray quotes"
	}
	return "cannot take that value"
}

// refuseExclusiveFlags runs ahead of cobra's own check of the groups that MarkFlagsMutuallyExclusive declares.
func refuseExclusiveFlags(cmd *cobra.Command, _ []string) error {
	const annotation = "cobra_annotation_mutually_exclusive"
	var groups []string
	cmd.Flags().Visit(func(flag *pflag.Flag) { groups = append(groups, flag.Annotations[annotation]...) })
	for _, group := range groups {
		given := slices.DeleteFunc(strings.Fields(group), func(name string) bool { return !cmd.Flags().Changed(name) })
		if len(given) > 1 {
			return fmt.Errorf("--%s and --%s cannot be used together; choose one", given[0], given[1])
		}
	}
	return nil
}

// explainArgumentErrors rewords what the commands below a parent say about a wrong number of arguments.
func explainArgumentErrors(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.Args != nil {
			cmd.Args = explainCount(cmd.Args)
		}
		explainArgumentErrors(cmd)
	}
}

func explainCount(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) == nil {
			return nil
		}
		// A check does not tell its limit, so we look for the most arguments that it lets pass.
		for most := len(args) - 1; most >= 0; most-- {
			if check(cmd, args[:most]) == nil {
				return usageError(cmd, fmt.Sprintf("too many arguments: %s takes %s", cmd.Name(), atMost(most)))
			}
		}
		return usageError(cmd, "an argument is missing: "+cmd.Use)
	}
}

func atMost(n int) string {
	if n == 0 {
		return "none"
	}
	return fmt.Sprintf("at most %d", n)
}

// refuseRepeats makes it an error to give two values to a flag that takes one. The flag library would keep the last.
func refuseRepeats(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if _, several := flag.Value.(pflag.SliceValue); !several {
				flag.Value = &oneValue{Value: flag.Value}
			}
		})
	}
}

type oneValue struct {
	pflag.Value
	given *string
}

func (v *oneValue) Set(value string) error {
	if v.given != nil && *v.given != value {
		return errRepeated
	}
	v.given = &value
	return v.Value.Set(value)
}

var errRepeated = errors.New("is given twice, and takes one value")
