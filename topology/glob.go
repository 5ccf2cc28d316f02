package topology

import (
	"regexp"
	"strings"
)

// Glob is a pattern over whole names: * is any text, ? is one character, and a backslash makes the next one literal.
// Unlike in file patterns, slashes and brackets are ordinary characters.
type Glob string

// LiteralGlob returns the glob that matches only the name.
func LiteralGlob(name string) Glob { return Glob(globEscaper.Replace(name)) }

var (
	globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)
	globToken   = regexp.MustCompile(`(?s)\\.|.`)
)

// Matcher returns a function that reports whether any of the globs matches a name.
func Matcher(globs ...Glob) func(name string) bool {
	if len(globs) == 0 {
		return func(string) bool { return false }
	}
	patterns := make([]string, len(globs))
	for i, glob := range globs {
		patterns[i] = globToken.ReplaceAllStringFunc(strings.ToValidUTF8(string(glob), "?"), func(token string) string {
			switch {
			case token == "*":
				return ".*"
			case token == "?":
				return "."
			case len(token) > 1:
				token = strings.TrimPrefix(token, `\`)
			}
			return regexp.QuoteMeta(token)
		})
	}
	return regexp.MustCompile(`(?s)^(?:` + strings.Join(patterns, "|") + `)$`).MatchString
}
