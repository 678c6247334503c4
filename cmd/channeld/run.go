package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/daemon"
	"channeld.io/channeld/internal/daemon/hangup"
	"channeld.io/channeld/internal/daemon/webhook"
	"channeld.io/channeld/internal/report/notify"
	"channeld.io/channeld/internal/source/fetch"
)

func (a *app) runCommand() *cobra.Command {
	var t target
	var listen, hookListen, hookSecretFile string
	var interval time.Duration
	var receiver notify.Receiver
	command := &cobra.Command{
		Use:   "run SOURCE",
		Short: "Keep the cluster equal to SOURCE, as a daemon",
		Long: `Apply SOURCE whenever it changes, delete what has left it, and repair drift.
SIGHUP reads and applies everything again; SIGTERM ends the daemon.
It serves /healthz, /readyz and /metrics.`,
		Example: `  channeld run /git/current/addons --channel addons
  channeld run 'https://example.com/org/fleet.git//clusters/prod?ref=main' --token-file token
  channeld run https://example.com/platform/channel.yaml --interval 30s`,
		Args: cobra.ExactArgs(1),
		RunE: a.runE(func(ctx context.Context, args []string) error {
			metrics := daemon.NewMetrics()
			if err := t.connect(a, metrics.CountRequests); err != nil {
				return err
			}
			follower, err := daemon.NewFollower(args[0], t.loadOptions)
			if err != nil {
				return usage("%w", err)
			}
			d := &daemon.Daemon{
				Connection: t.connection,
				Follower:   follower,
				Options:    t.options,
				Interval:   interval,
				Metrics:    metrics,
				Hangups:    hangup.Signals(),
			}
			if receiver.URLFile != "" {
				receiver.Client, err = fetch.NewDirectClient(t.loadOptions.Source.Options)
				if err := cmp.Or(err, receiver.Check()); err != nil {
					return usage("--notify-url-file: %w", err)
				}
				d.Receiver = &receiver
			}
			if listen != "" {
				_, stop, err := serve(ctx, "health and metrics", listen, d.Handler())
				if err != nil {
					return fmt.Errorf("--listen: %w", err)
				}
				defer stop()
			}
			if hookListen != "" {
				hook, err := webhook.New(hookSecretFile)
				if err != nil {
					return usage("--hook-secret-file: %w", err)
				}
				_, stop, err := serve(ctx, "the webhook", hookListen, hook.Handler())
				if err != nil {
					return fmt.Errorf("--hook-listen: %w", err)
				}
				defer stop()
				d.Pushes = hook.Pushes()
			}
			d.Run(ctx)
			return nil
		}),
	}
	t.addFlags(command)
	t.addRollbackFlag()
	flags := command.Flags()
	flags.StringVar(&listen, "listen", ":8080", "the `address` of the HTTP endpoints; empty for none")
	flags.StringVar(&hookListen, "hook-listen", "",
		"an `address` at which POST /hook makes the daemon look at the source now")
	flags.StringVar(&hookSecretFile, "hook-secret-file", "",
		"a `file` with the secret of GitHub's or GitLab's webhook, which is also its bearer token")
	flags.StringVar(&receiver.URLFile, "notify-url-file", "",
		"a `file` with a URL, such as Slack's, that is told when addons break and recover")
	flags.StringVar(&receiver.Cluster, "notify-name", "", "the cluster's `name` in notifications")
	command.MarkFlagsRequiredTogether("hook-listen", "hook-secret-file")
	addDuration(flags, &interval, "interval", time.Minute, 10*time.Millisecond,
		"how often to poll a remote source, and to read a directory though no change was noticed")
	addDuration(flags, &t.options.PruneDelay, "prune-delay", 10*time.Second, 0,
		"delete an object only once it has been missing from the source for this long")
	return command
}

func serve(ctx context.Context, what, address string, handler http.Handler) (at net.Addr, stop func(), err error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, nil, err
	}
	log := klog.FromContext(ctx)
	log.Info("Serving", "what", what, "address", listener.Addr().String(), "version", buildVersion())
	server := &http.Server{
		Handler:      handler,
		ReadTimeout:  10 * time.Second,
		WriteTimeout: 30 * time.Second,
		IdleTimeout:  2 * time.Minute,
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error(err, "The HTTP endpoints have stopped")
		}
	}()
	return listener.Addr(), func() { _ = server.Close() }, nil
}
