package cli

import (
	"github.com/spf13/cobra"

	"github.com/warren/warren/spec"
)

func newSchema(p *process) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a spec, for editors",
		Example: `  warren schema > warren.schema.json

  Then start each spec with the line
  # yaml-language-server: $schema=warren.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := p.stdout.Write(spec.Schema())
			return err
		},
	}
}
