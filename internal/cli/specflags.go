package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren/warren/spec"
	"github.com/warren/warren/topology"
)

// specFlags are the flags of a command that reads a spec.
type specFlags struct {
	vars, varFiles []string
	// allow is empty unless the command has --allow.
	allow consents
	// preview is nil unless the command goes on to read a broker.
	preview func(vhosts []string)
}

func addSpecFlags(cmd *cobra.Command) *specFlags {
	f := &specFlags{}
	cmd.Flags().StringArrayVar(&f.vars, "var", nil, "set a variable of the spec, as `NAME=value` (repeatable)")
	cmd.Flags().StringArrayVar(&f.varFiles, "var-file", nil, "read variables from a YAML `FILE` (repeatable)")
	return f
}

func (f *specFlags) options(p *process) (spec.Options, error) {
	opts := spec.Options{Vars: map[string]string{}, VarFiles: f.varFiles, Environ: p.environ, Stdin: p.stdin, Allow: f.allow, Preview: f.preview}
	for i, assignment := range f.vars {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || name == "" { // It may be a secret that lost its name, so it is not repeated.
			return opts, fmt.Errorf("--var number %d is not NAME=value", i+1)
		}
		opts.Vars[name] = value
	}
	return opts, nil
}

// load is [spec.Load] with the variables of the flags and the environment.
func (f *specFlags) load(p *process, paths []string) (*topology.Spec, error) {
	opts, err := f.options(p)
	if err != nil {
		return nil, err
	}
	return spec.Load(paths, opts)
}
