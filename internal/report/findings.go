package report

import (
	"bufio"
	"fmt"
	"io"

	"github.com/warren/warren/topology"
)

// Findings writes the findings that are not allowed, in the form that editors and terminals link to their lines.
func Findings(w io.Writer, findings topology.Findings, style Style) error {
	out := bufio.NewWriter(w)
	for _, f := range findings {
		if !f.Allowed {
			writeFinding(out, f, style)
		}
	}
	return out.Flush()
}

func writeFinding(w io.Writer, f topology.Finding, style Style) {
	if f.Position.File != "" {
		fmt.Fprint(w, style.paint(bold, Line(f.Position.String()+":")), " ")
	}
	severity := style.paint(yellow, "warning:")
	if f.Severity == topology.SeverityError {
		severity = style.paint(red, "error:")
	}
	code := ""
	if f.Code != topology.CodeInvalid {
		code = style.paint(faint, " ["+string(f.Code)+"]")
	}
	fmt.Fprintf(w, "%s %s%s\n", severity, Line(f.Message), code)
	if f.Fix != "" {
		fmt.Fprintf(w, "  fix: %s\n", Line(f.Fix))
	}
	if flag := allowFlag(f); flag != "" && f.Stops() {
		fmt.Fprintf(w, "  if it is meant, allow it with %s\n", flag)
	}
}
