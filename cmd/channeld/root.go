package main

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"channeld.io/channeld/internal/daemon/hangup"
	"channeld.io/channeld/internal/record"
)

// version is set by the linker in a release.
var version string

// app holds the flags that every command takes, and finds the cluster and the record that those flags name.
type app struct {
	channel        string
	stateNamespace string
	namespace      string
	kubeconfig     string
	context        string
	tlsServerName  string
	as             string
	logFormat      string
	verbosity      int

	out *printer
}

func newRoot() *cobra.Command {
	a := &app{out: newPrinter()}
	root := &cobra.Command{
		Use:   "channeld",
		Short: "Keep a cluster's addons equal to a directory or URL of manifests",
		Long: `channeld applies a directory or URL of manifests to a Kubernetes cluster, and
deletes what has left them, unless that could cost you something.

Exit codes: 0 done, 1 failed, 2 usage, 3 applied but deletes are held.`,
		Example: `  channeld diff ./addons
  channeld sync ./addons
  channeld status`,
		Version:           buildVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.setUp,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.channel, "channel", "", "the channel's `name` (default: the channel file's metadata.name, "+
		"else the source's base name, else the cluster's only channel)")
	flags.StringVar(&a.stateNamespace, "state-namespace", metav1.NamespaceSystem,
		"the `namespace` of the channel's record and Lease")
	flags.StringVarP(&a.namespace, "namespace", "n", metav1.NamespaceDefault, "the `namespace` of objects that name none")
	flags.StringVar(&a.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: as kubectl, else the Pod's account)")
	flags.StringVar(&a.context, "context", "", "the kubeconfig context to use, by `name`")
	flags.StringVar(&a.tlsServerName, "tls-server-name", "",
		"the `name` to expect in the API server's certificate (default: the host that is dialled)")
	flags.StringVar(&a.as, "as", "", "the `user` to impersonate")
	flags.StringVar(&a.logFormat, "log-format", "text", "the `format` of logs: text or json")
	flags.IntVarP(&a.verbosity, "verbosity", "v", 0, "how much to log, as a `level` from 0 to 6, which shows each request")
	root.AddCommand(
		a.runCommand(),
		a.syncCommand(),
		a.diffCommand(),
		validateCommand(a),
		statusCommand(a),
		resyncCommand(a),
		retryCommand(a),
		a.rollbackCommand(),
		historyCommand(a),
		uiCommand(a),
		suspendCommand(a),
		resumeCommand(a),
		pruneCommand(a),
		uninstallCommand(a),
		finalizersCommand(a),
	)
	root.InitDefaultHelpFlag()
	root.InitDefaultVersionFlag()
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Example = "  source <(channeld completion bash)"
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// setUp checks the common flags before any work, and starts the log.
func (a *app) setUp(command *cobra.Command, _ []string) error {
	if command.Name() != "run" {
		hangup.Release()
	}
	if command.Flags().Changed("channel") && !record.ValidName(a.channel) {
		return fmt.Errorf("--channel %q: use at most 63 lower-case letters, digits, - and ., as in %q",
			a.channel, record.NameFor(a.channel))
	}
	for flag, namespace := range map[string]string{"--namespace": a.namespace, "--state-namespace": a.stateNamespace} {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("%s %q is not the name of a namespace", flag, namespace)
		}
	}
	return startLog(a.logFormat, a.verbosity)
}

// runE adapts the body of a command to cobra. An error from the body gives the exit code of a failed command.
func (a *app) runE(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		defer a.out.flush()
		return failure(exitFailed, body(command.Context(), args))
	}
}

// group returns a command that only holds subcommands.
func group(use, short, example string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Example: example, Args: cobra.NoArgs}
	command.RunE = func(command *cobra.Command, _ []string) error {
		return fmt.Errorf("%s needs a subcommand", command.Name())
	}
	command.AddCommand(commands...)
	return command
}

func optional(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
