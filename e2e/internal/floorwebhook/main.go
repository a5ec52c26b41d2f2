// Command floorwebhook is what the webhook is measured against: controller-runtime decoding a review and allowing it.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func main() {
	var options webhook.Options
	flag.StringVar(&options.Host, "host", "127.0.0.1", "address to listen on")
	flag.IntVar(&options.Port, "port", 0, "port to listen on")
	flag.StringVar(&options.CertDir, "cert-dir", "", "folder with tls.crt and tls.key")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	server := webhook.NewServer(options)
	server.Register("/validate", &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})})
	if err := server.Start(signals.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}
