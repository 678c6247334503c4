package main

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/report/ui"
	"channeld.io/channeld/pkg/address"
)

func uiCommand(a *app) *cobra.Command {
	var flags fleetFlags
	var listen string
	command := &cobra.Command{
		Use:   "ui",
		Short: "Show the status of one cluster or a fleet as a web page",
		Long: `Serve a page on this machine, from your kubeconfig, and print its address.
It only reads, and installs nothing in any cluster.`,
		Example: "  channeld ui --all-contexts",
		Args:    cobra.NoArgs,
	}
	command.RunE = a.runE(func(ctx context.Context, _ []string) error {
		if host, _, err := net.SplitHostPort(listen); err != nil || !address.IsLoopback(host) {
			return usage("--listen %q: the page has no login, so it is served only on loopback, as in 127.0.0.1:8080", listen)
		}
		clusters, query, err := a.clusters(flags, flags.given(command))
		if err != nil {
			return err
		}
		commandFor := func(context, channel, arguments string) string {
			there := *a
			there.context = context
			return there.commandFor(channel, arguments)
		}
		server := ui.NewServer(ctx, clusters, query, ui.Commands{Channeld: commandFor, Kubeconfig: a.kubeconfig})
		at, stop, err := serve(klog.NewContext(ctx, klog.FromContext(ctx).V(1)), "the page", listen, server)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer stop()
		a.out.line("http://%s/", at)
		a.out.flush()
		<-ctx.Done()
		return nil
	})
	flags.addTo(command)
	command.Flags().StringVar(&listen, "listen", "127.0.0.1:0",
		"the loopback `address` to serve at; port 0 is any that is free")
	return command
}
