package cli

import (
	"github.com/spf13/cobra"

	"github.com/warren/warren/internal/definitions"
	"github.com/warren/warren/spec"
)

const formatDefinitions = "definitions"

type renderCommand struct {
	*process
	spec        *specFlags
	format      *string
	showSecrets bool
}

func newRender(p *process) *cobra.Command {
	c := &renderCommand{process: p}
	cmd := &cobra.Command{
		Use:   "render PATH...",
		Short: "Write a spec with its variables and delays expanded",
		Long: `Render writes what a spec means: one YAML spec, or a definitions file for the broker's import and load_definitions.
It needs no broker.

In YAML, secrets stay variables. A definitions file has none, so a spec with secrets needs --show-secrets.`,
		Example: `  warren render topology/ --var-file values/production.yaml
  warren render topology/ --format definitions > definitions.json`,
		Args: needPaths,
		RunE: func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.spec = addSpecFlags(cmd)
	c.format = addFormat(cmd, "yaml", formatDefinitions)
	cmd.Flags().BoolVar(&c.showSecrets, "show-secrets", false, "write passwords, hashes and the credentials in URIs")
	return cmd
}

func (c *renderCommand) run(paths []string) error {
	s, err := c.spec.load(c.process, paths)
	if err != nil {
		return err
	}
	if *c.format == formatDefinitions {
		notes, err := definitions.Write(c.stdout, s, definitions.WriteOptions{ShowSecrets: c.showSecrets})
		for _, note := range notes {
			c.note(note)
		}
		return err
	}
	variables, err := spec.Write(c.stdout, s, spec.WriteOptions{ExpandDelays: true, ShowSecrets: c.showSecrets})
	c.noteVariables(variables)
	return err
}
