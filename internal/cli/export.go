package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren/warren/internal/adopt"
	"github.com/warren/warren/internal/broker"
	"github.com/warren/warren/internal/definitions"
	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/spec"
	"github.com/warren/warren/topology"
)

type exportCommand struct {
	*process
	connection         *connectionFlags
	vhosts             []string
	from, outDir       string
	showSecrets, force bool
}

func newExport(p *process) *cobra.Command {
	c := &exportCommand{process: p}
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write a spec from a broker or a definitions file",
		Long: `Export writes a spec whose first plan is empty. It only reads, and says on stderr what it left out.

Password hashes are left out, so that users keep their passwords. Other secrets become variables.`,
		Example: `  warren export --vhost shop > shop.yaml
  warren export --out-dir topology/
  warren export --from definitions.json --show-secrets > broker.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(cmd, errors.New("export takes no arguments: use --vhost, --from or --url"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), cmd.Flags().Changed("from")) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&c.vhosts, "vhost", nil, "export only this `VHOST`, without users and global parameters (repeatable)")
	flags.StringVar(&c.from, "from", "", "read a definitions `FILE`, or - for standard input, in place of a broker")
	flags.StringVar(&c.outDir, "out-dir", "", "write a file for each vhost into this `FOLDER`")
	flags.BoolVar(&c.force, "force", false, "overwrite files in --out-dir that differ")
	flags.BoolVar(&c.showSecrets, "show-secrets", false, "write password hashes and the credentials in URIs as they are")
	c.connection = addConnectionFlags(cmd)
	return cmd
}

func (c *exportCommand) run(ctx context.Context, offline bool) error {
	if slices.Contains(c.vhosts, "") || offline && c.from == "" {
		return errors.New("--vhost and --from cannot be empty")
	}
	result, err := c.adopt(ctx)
	if err != nil {
		return err
	}
	opts := spec.WriteOptions{ShowSecrets: c.showSecrets, Comments: result.Comments}
	var variables []string
	if c.outDir == "" {
		variables, err = spec.Write(c.stdout, result.Spec, opts)
	} else {
		variables, err = c.writeFiles(result.Spec, opts)
	}
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		c.note(note)
	}
	for _, f := range result.Findings {
		c.note(fmt.Sprintf("allowed %s in vhost %s: %s", f.Code, words.Quote(f.Object.Home()), f))
	}
	c.noteVariables(variables)
	return nil
}

func (c *exportCommand) adopt(ctx context.Context) (adopt.Result, error) {
	if c.from != "" {
		data, err := c.readDefinitions(c.from)
		if err != nil {
			return adopt.Result{}, err
		}
		return adopt.FromFile(c.from, data, c.vhosts, c.showSecrets)
	}
	config, err := c.connection.config(c.process)
	if err != nil {
		return adopt.Result{}, err
	}
	client, err := broker.New(config)
	if err != nil {
		return adopt.Result{}, err
	}
	defer func() { _ = client.Close() }()
	return adopt.FromBroker(ctx, client, c.vhosts, c.showSecrets)
}

// readDefinitions reads a file, or standard input for "-", up to just past the limit on its size.
func (p *process) readDefinitions(path string) ([]byte, error) {
	source := p.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, errors.New(topology.RedactText(err.Error()))
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	return io.ReadAll(io.LimitReader(source, definitions.MaxBytes+1))
}

// writeFiles writes nothing if it would overwrite a file that someone may have edited.
func (c *exportCommand) writeFiles(s *topology.Spec, opts spec.WriteOptions) (variables []string, err error) {
	documents, variables := spec.Documents(s, opts)
	paths, taken := make([]string, len(documents)), map[string]bool{}
	for i, d := range documents {
		paths[i] = filepath.Join(c.outDir, fileName(d.VHost, taken))
		if old, err := os.ReadFile(paths[i]); err == nil && !c.force && !bytes.Equal(old, d.YAML) {
			return nil, fmt.Errorf("%s exists and differs; add --force to overwrite it, or choose another folder", paths[i])
		}
	}
	if err := os.MkdirAll(c.outDir, 0o777); err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o666)
	if c.showSecrets {
		mode = 0o600
	}
	for i, d := range documents {
		_ = os.Remove(paths[i]) // or it would keep its mode
		if err := os.WriteFile(paths[i], d.YAML, mode); err != nil {
			return nil, err
		}
		c.note("wrote " + paths[i])
	}
	return variables, nil
}

var notInFileName = regexp.MustCompile(`[^\pL\pN._-]+`)

// fileName is safe, not hidden, and unique also where case is ignored.
func fileName(vhost string, taken map[string]bool) string {
	base := strings.Trim(notInFileName.ReplaceAllString(vhost, "-"), ".-")
	base = strings.ToValidUTF8(base[:min(len(base), 200)], "")
	if vhost == "" {
		base = "_global"
	} else if base == "" {
		base = "default"
	}
	name := base
	for n := 2; taken[strings.ToLower(name)]; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	taken[strings.ToLower(name)] = true
	return name + ".yaml"
}

func (p *process) noteVariables(variables []string) {
	if len(variables) > 0 {
		p.note("secrets are written as variables; set them with --var, --var-file or WARREN_VAR_NAME, or add --show-secrets: " +
			strings.Join(variables, ", "))
	}
}
