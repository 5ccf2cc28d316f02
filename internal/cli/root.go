package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newRoot(p *process) *cobra.Command {
	root := &cobra.Command{
		Use:   "warren",
		Short: "Make a RabbitMQ broker match a YAML spec",
		Long: `Warren makes a RabbitMQ broker match a YAML spec, and loses no message unless you allow it by name.

Exit codes: 0 done, 1 error, 2 there are changes (only with --exit-code), 3 blocked by a hazard.`,
		Example: `  warren export --vhost shop > shop.yaml
  warren plan shop.yaml
  warren apply shop.yaml`,
		Version:       currentVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(p.stdin)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(
		newValidate(p),
		newPlan(p),
		newApply(p),
		newDiff(p),
		newTrace(p),
		newTest(p),
		newGraph(p),
		newExport(p),
		newRender(p),
		newSchema(p),
		newVersion(p),
	)
	return root
}

func flagError(cmd *cobra.Command, err error) error {
	// The library would repeat the whole of "-pPASSWORD".
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		err = fmt.Errorf("unknown flag: -%s", unknown.GetSpecifiedName())
	}
	return usageError(cmd, err)
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%s; see \"%s --help\"", strings.TrimSpace(err.Error()), cmd.CommandPath())
}
