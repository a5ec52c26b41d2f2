package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"secgroups.dev/kubectl-secgroups/pkg/finding"
)

// prompting is held while a login waits for an answer. Like the terminal, there is one for the process.
var prompting sync.Mutex

// unlessPrompting draws on the terminal, unless that would overwrite a login's question.
func unlessPrompting(draw func()) {
	if prompting.TryLock() {
		defer prompting.Unlock()
		draw()
	}
}

var errNoTerminalForCode = errors.New("there is no terminal to ask for the code on; run this in a terminal, " +
	`or first run eval "$(aws configure export-credentials --format env)"`)

// askMFACode reads a code from the terminal itself, since standard input may hold the spec.
func askMFACode(ctx context.Context, errOut io.Writer, device string) (string, error) {
	if !isTerminal(errOut) {
		return "", errNoTerminalForCode
	}
	keyboard, err := openKeyboard()
	if err != nil {
		return "", errNoTerminalForCode
	}
	defer keyboard.Close()

	prompting.Lock()
	defer prompting.Unlock()
	fmt.Fprintf(errOut, "%sMFA code for %s: ", clearLine, finding.Printable(device))
	// An interrupt ends the read. The caller does not wait for that, so this need not work on every system.
	stop := context.AfterFunc(ctx, func() { _ = keyboard.Close() })
	defer stop()
	line, _ := bufio.NewReader(keyboard).ReadString('\n') // At the end of input, what was typed is the answer.
	return strings.Join(strings.Fields(line), ""), ctx.Err()
}
