package report

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/warren/warren/internal/words"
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
	switch {
	case f.Allowed:
		severity = style.paint(yellow, "allowed:")
	case f.Stops() && f.Code.IsHazard():
		severity = style.paint(red, "blocked:")
	case f.Stops():
		severity = style.paint(red, "error:")
	}
	code := ""
	if f.Code != topology.CodeInvalid {
		code = style.paint(faint, " ["+string(f.Code)+"]")
	}
	fmt.Fprintf(w, "%s %s%s\n", severity, Line(f.Message), code)
	if f.Fix != "" && !f.Allowed {
		fmt.Fprintf(w, "  fix: %s\n", Line(f.Fix))
	}
	if flag := allowFlag(f); flag != "" && f.Stops() {
		fmt.Fprintf(w, "  if it is meant, allow it with %s\n", flag)
	}
}

// findingCounts counts findings. One that is allowed counts only as that.
type findingCounts struct {
	Errors   int `json:"errors"`
	Warnings int `json:"warnings"`
	Allowed  int `json:"allowed"`
}

func countFindings(findings topology.Findings) findingCounts {
	var counts findingCounts
	for _, f := range findings {
		switch {
		case f.Allowed:
			counts.Allowed++
		case f.Stops():
			counts.Errors++
		default:
			counts.Warnings++
		}
	}
	return counts
}

// Verdict is the last line of a validation.
func Verdict(findings topology.Findings) string {
	counts := countFindings(findings)
	var found tally
	if counts.Errors > 0 {
		found = append(found, words.Count(counts.Errors, "error"))
	}
	if counts.Warnings > 0 {
		found = append(found, words.Count(counts.Warnings, "warning"))
	}
	found = found.and(counts.Allowed, "allowed")
	switch {
	case counts.Errors > 0:
		return "The spec is not valid: " + found.String() + "."
	case len(found) > 0:
		return "The spec is valid: " + found.String() + "."
	default:
		return "The spec is valid."
	}
}

// Stopped says in one line what stops a run.
func Stopped(stopping topology.Findings) string {
	first := stopping[0]
	line := first.Message + " [" + string(first.Code) + "]"
	if len(stopping) > 1 {
		line += ", and " + tally{}.and(len(stopping)-1, "more").String()
	}
	return line
}

// Annotations writes the findings that are not allowed as commands that make GitHub Actions mark their lines.
func Annotations(w io.Writer, findings topology.Findings) error {
	message := strings.NewReplacer("%", "%25", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	out := bufio.NewWriter(w)
	for _, f := range findings {
		if f.Allowed {
			continue
		}
		fmt.Fprintf(out, "::%s ", f.Severity)
		if f.Position.File != "" {
			fmt.Fprintf(out, "file=%s,", property.Replace(Line(filepath.ToSlash(filepath.Clean(f.Position.File)))))
		}
		if f.Position.Line > 0 {
			fmt.Fprintf(out, "line=%d,col=%d,", f.Position.Line, f.Position.Column)
		}
		text := Line(f.Message)
		if f.Fix != "" {
			text += "\nfix: " + Line(f.Fix)
		}
		fmt.Fprintf(out, "title=%s::%s\n", f.Code, message.Replace(text))
	}
	return out.Flush()
}
