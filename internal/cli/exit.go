package cli

import (
	"errors"
	"slices"
	"strconv"

	"github.com/warren/warren/internal/report"
	"github.com/warren/warren/topology"
)

// exitCode is the error of a command that has said all there is to say.
type exitCode int

const (
	exitFailed  exitCode = 1
	exitChanges exitCode = 2
	exitBlocked exitCode = 3
)

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// exit reports a command's error, unless the command has, and turns it into the exit code.
func (p *process) exit(err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	style := p.style(p.terminal.stderr)
	findings, rest := report.Split(err)
	_ = report.Findings(p.stderr, findings, style)
	if rest == nil {
		return int(stoppedBy(findings))
	}
	report.Error(p.stderr, rest, style)
	return int(exitFailed)
}

// stoppedBy is the exit code of a run that the findings stop.
func stoppedBy(findings topology.Findings) exitCode {
	if slices.ContainsFunc(findings, func(f topology.Finding) bool { return f.Stops() && !f.Code.IsHazard() }) {
		return exitFailed
	}
	return exitBlocked
}
