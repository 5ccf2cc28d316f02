package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/warren/warren/topology"
)

var shellWord = regexp.MustCompile(`^[\w:./@%+=,-]+$`)

// allowFlag is the flag that accepts the finding, ready to paste into a POSIX shell. It is empty if none does.
func allowFlag(f topology.Finding) string {
	if !f.Code.Allowable() {
		return ""
	}
	return "--allow " + shellQuote(f.Consent().String())
}

// shellQuote returns a consent as one shell word that [Line] leaves as it is.
func shellQuote(consent string) string {
	if shellWord.MatchString(consent) {
		return consent
	}
	if Line(consent) == consent {
		return "'" + strings.ReplaceAll(consent, "'", `'\''`) + "'"
	}
	var format strings.Builder
	for i, b := range []byte(consent) {
		switch {
		case b == 0, b == '\n' && i == len(consent)-1: // No shell can pass these on, so the glob stands in.
			format.WriteByte('?')
		case b < ' ', b > '~', strings.IndexByte(`'\%[!`, b) >= 0:
			fmt.Fprintf(&format, `\%03o`, b)
		default:
			format.WriteByte(b)
		}
	}
	return `"$(printf '` + format.String() + `')"`
}
