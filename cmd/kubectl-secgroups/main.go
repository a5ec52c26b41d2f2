// Command kubectl-secgroups is the kubectl plugin that makes a cluster's firewall match its spec.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth"

	_ "secgroups.dev/kubectl-secgroups/internal/quickstart"
	"secgroups.dev/kubectl-secgroups/pkg/cli"
)

func main() {
	// The first signal stops the run cleanly; the second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
