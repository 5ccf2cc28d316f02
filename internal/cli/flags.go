package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren/warren/internal/units"
)

// The values of --format that several commands share.
const (
	formatText     = "text"
	formatJSON     = "json"
	formatMarkdown = "markdown"
	formatGitHub   = "github"
)

// choice is a flag with a fixed set of values.
type choice struct {
	value   string
	choices []string
}

// addFormat adds --format. The first choice is the default.
func addFormat(cmd *cobra.Command, choices ...string) *string {
	c := &choice{value: choices[0], choices: choices}
	cmd.Flags().Var(c, "format", "output format: "+strings.Join(choices, ", "))
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	return &c.value
}

func (c *choice) String() string { return c.value }
func (*choice) Type() string     { return "FORMAT" }

func (c *choice) Set(text string) error {
	c.value = strings.ToLower(text)
	if !slices.Contains(c.choices, c.value) {
		return fmt.Errorf("use one of %s", strings.Join(c.choices, ", "))
	}
	return nil
}

// duration is a flag that takes the durations of a spec, such as 90s or 7d.
type duration time.Duration

// addDuration adds a flag whose default is the value that target has.
func addDuration(cmd *cobra.Command, target *time.Duration, name, usage string) {
	cmd.Flags().Var((*duration)(target), name, usage)
}

func (*duration) Type() string { return "DURATION" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return units.FormatDuration(time.Duration(*d))
}

func (d *duration) Set(text string) error {
	parsed, err := units.ParseDuration(text)
	// Other tools read "--timeout 30" as seconds, and a spec would as milliseconds.
	if parsed > 0 && strings.Trim(text, "+0123456789 ") == "" {
		return fmt.Errorf("add a unit, as in %[1]ss or %[1]sms", text)
	}
	*d = duration(parsed)
	return err
}

// needPaths is the argument check of a command that reads a spec.
func needPaths(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageError(cmd, errors.New(`name the spec: files, folders, or "-" for standard input`))
	}
	if slices.ContainsFunc(args, func(path string) bool { return strings.Contains(path, "://") }) {
		return usageError(cmd, errors.New("a spec is a file or a folder; the broker's URL goes after --url"))
	}
	return nil
}
