// Package cli holds the commands of the kubectl plugin.
package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/internal/text"
	"github.com/allowlistsync/allowlistsync/internal/version"
)

// no is an answer rather than a malfunction: not Ready, refused, or faulty. It gives exit code 1.
type no struct{ error }

// app is what the commands share.
type app struct {
	genericiooptions.IOStreams
	kube   *genericclioptions.ConfigFlags
	output string
}

// Run runs the plugin and returns its exit code: 0 for yes, 1 for no, and 2 if it could not tell.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	root := (&app{IOStreams: streams, kube: genericclioptions.NewConfigFlags(true)}).command()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(streams.ErrOut, "error:", text.Printable(strings.Join(strings.Fields(err.Error()), " ")))
	if errors.As(err, &no{}) {
		return 1
	}
	return 2
}

// extraFormat is the annotation of a command that has one more output format.
const extraFormat = "format"

func formatsOf(cmd *cobra.Command) []string {
	return strings.Fields("json yaml " + cmd.Annotations[extraFormat])
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-allowlist",
		Short:         "Write, review, audit and wait for workload allowlists",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl allowlist"},
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if a.output != "" && !slices.Contains(formatsOf(cmd), a.output) {
				return fmt.Errorf("--output must be %s, not %q", strings.Join(formatsOf(cmd), " or "), a.output)
			}
			return nil
		},
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	a.kube.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringVarP(&a.output, "output", "o", "", "Print json or yaml; diff also prints markdown, and lint sarif")
	_ = root.RegisterFlagCompletionFunc("output", func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return formatsOf(cmd), cobra.ShellCompDirectiveNoFileComp
	})
	root.AddCommand(a.statusCommand(), a.waitCommand(), a.syncCommand(), a.depsCommand(), a.auditCommand(),
		a.checkCommand(), a.generateCommand(), a.lintCommand(), a.diffCommand(), a.indexCommand())
	return root
}

func (a *app) client() (*gate.Client, error) {
	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	return gate.NewClient(config)
}

func (a *app) namespace() string {
	namespace, _, _ := a.kube.ToRawKubeConfigLoader().Namespace()
	return namespace
}

// explainList says what a 404 for a whole kind means.
func explainList(kind gate.Kind, err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the cluster does not have the CRD for %s", kind)
	}
	return err
}

// completeTarget completes a synchronizer's name or, if kinds is set, also KIND/NAME.
func (a *app) completeTarget(kinds bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		if !kinds && len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		scope, prefix := gate.Ref{Kind: gate.Synchronizer}, ""
		if word, _, found := strings.Cut(typed, "/"); kinds && found {
			if kind, ok := gate.ParseKind(word); ok {
				scope, prefix = gate.Ref{Kind: kind}, word+"/"
			}
		}
		if scope.Kind.Namespaced() {
			scope.Namespace = a.namespace()
		}
		if client, err := a.client(); err == nil {
			objects, _ := client.List(cmd.Context(), scope)
			for _, o := range objects {
				names = append(names, prefix+o.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
