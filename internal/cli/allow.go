package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"

	"github.com/warren/warren/spec"
	"github.com/warren/warren/topology"
)

// consents is the value of --allow.
type consents []topology.Consent

// withAllow adds --allow.
func (f *specFlags) withAllow(cmd *cobra.Command) *specFlags {
	cmd.Flags().Var(&f.allow, "allow", "accept a finding, on every object or on those whose name matches (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("allow", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		var codes []string
		for _, code := range spec.Codes() {
			codes = append(codes, string(code))
		}
		return codes, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	})
	return f
}

func (*consents) Type() string   { return "CODE[:GLOB]" }
func (*consents) String() string { return "" }

// Set takes one or more codes with commas between them. The glob, in which a comma is a comma, holds for each.
func (c *consents) Set(text string) error {
	codes, glob, named := strings.Cut(text, ":")
	if named && glob == "" {
		return errors.New("name an object after the colon")
	}
	for code := range strings.SplitSeq(codes, ",") {
		consent := topology.ParseConsent(strings.TrimSpace(code))
		if err := checkCode(consent.Code); err != nil {
			return err
		}
		consent.Glob = topology.Glob(glob)
		*c = append(*c, consent)
	}
	return nil
}

func checkCode(code topology.Code) error {
	known := spec.Codes()
	switch {
	case slices.Contains(known, code):
		return nil
	case !code.Allowable():
		return fmt.Errorf("no consent accepts %q findings", code)
	case code == "" || code == "all" || strings.Contains(string(code), "*"):
		return errors.New("nothing allows everything: name the code that the plan prints, as in message-loss:NAME")
	}
	nearest := slices.MinFunc(known, func(a, b topology.Code) int {
		return levenshtein.ComputeDistance(string(code), string(a)) - levenshtein.ComputeDistance(string(code), string(b))
	})
	return fmt.Errorf("unknown code %q (the nearest is %q)", code, nearest)
}
