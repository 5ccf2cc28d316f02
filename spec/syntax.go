package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

// readFile calls visit with the root of each document that has one.
func (r *reader) readFile(src source, visit func(root *yaml.Node)) {
	data, err := src.read()
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if len(data) > maxFileBytes {
		err = fmt.Errorf("the file is larger than %d MiB; split it", maxFileBytes>>20)
	}
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		r.stop(err.Error())
		return
	}
	r.anchors = map[*yaml.Node]extent{}
	r.decode(data, func(root *yaml.Node) {
		if _, ok := r.measure(root, 0); !ok {
			r.stopped = true
		} else if !isBlank(root) {
			visit(root)
		}
	})
}

// decode parses the documents one by one. After a syntax error that quotes would mend, it mends it and goes on, so
// that one run shows the other mistakes too. The parsing that this repeats is bounded by the largest file.
func (r *reader) decode(data []byte, visit func(root *yaml.Node)) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	visited, reparsed := 0, 0
	for index := 0; !r.stopped; index++ {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			mended := r.syntaxError(data, decoder, err)
			if reparsed += max(len(data), maxFileBytes/100); mended == nil || reparsed > maxFileBytes/2 {
				r.stopped = true
			}
			data, decoder, index = mended, yaml.NewDecoder(bytes.NewReader(mended)), -1
		case index == visited:
			visited++
			visit(document.Content[0])
		}
	}
}

var (
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	notText         = regexp.MustCompile(`^(control characters|invalid Unicode character|in\w+ .*UTF-8)`)
)

// syntaxError reports what the decoder stopped at, and returns the data with quotes added if they would mend it.
// It shows no text from the file, which could be a password.
func (r *reader) syntaxError(data []byte, decoder *yaml.Decoder, err error) (mended []byte) {
	problem := yamlErrorPrefix.ReplaceAllString(err.Error(), "")
	at, context := spotOf(data, decoder, "parser", "problem_mark"), spotOf(data, decoder, "parser", "context_mark")
	switch comment, swallows := swallowedBracket(at); {
	case swallows:
		return r.unquoted(comment, "a value that starts with # is a YAML comment")
	case strings.HasPrefix(problem, "unknown anchor"):
		return r.unquoted(spotOf(data, decoder, "event", "start_mark"), "a value that starts with * is a YAML alias, and this one has no anchor")
	case notText.MatchString(problem):
		r.failAt(spotAt(data, yamlMark(decoder, "parser", "problem_offset")), "this is not printable UTF-8 text", "save the file as UTF-8")
		return nil
	case strings.Contains(problem, "alphabetic or numeric") && bytes.HasPrefix(data[context.offset:], []byte("*")):
		return r.unquoted(context, "a value that starts with * is a YAML alias")
	case strings.Contains(problem, "expected ','") && at.offset > at.start && bytes.HasPrefix(data[at.offset-1:], []byte("${")):
		at.offset = at.start + bytes.LastIndexAny(data[at.start:at.offset], " \t,[{") + 1
		return r.unquoted(at, "a ${VARIABLE} between { } or [ ] needs quotes")
	case strings.Contains(problem, "expected ':'"), strings.Contains(problem, "unexpected end of stream"),
		strings.Contains(problem, "unexpected document indicator"):
		at = context // where the key or the quoted text began
	case strings.Contains(problem, "expected ','") && context.line != at.line:
		problem += fmt.Sprintf(" to go on from line %d", context.line)
	}
	r.failAt(at, "not valid YAML: "+problem, syntaxFix(problem, at, context))
	return nil
}

// commentInBrackets matches a line on which a value that starts with # has taken the closing bracket with it.
var commentInBrackets = regexp.MustCompile(`(?m)^[^#\n]*(?:\{[^#}\n]*:|\[(?:[^#\]\n]*,)?)[ \t]*(#)(?:[^ \n]| *[,}\]])[^\n]*$`)

// swallowedBracket looks for such a line just before a syntax error, which shows only at what comes next.
func swallowedBracket(at spot) (spot, bool) {
	before := bytes.TrimSpace(at.data[:at.offset])
	start := bytes.LastIndexByte(before, '\n') + 1
	if match := commentInBrackets.FindSubmatchIndex(before[start:]); match != nil {
		return spotAt(at.data, start+match[2]), true
	}
	return at, false
}

// plainValue is an unquoted value that may have variables in it.
var plainValue = regexp.MustCompile(`^(?:\$\{[^}'\r\n]*\}|[^\s,\]}'])+`)

func (r *reader) unquoted(at spot, message string) (mended []byte) {
	r.failAt(at, message, "quote the value")
	value := plainValue.Find(at.data[at.offset:at.end])
	if value == nil {
		return nil
	}
	return slices.Concat(at.data[:at.offset], []byte("'"), value, []byte("'"), at.data[at.offset+len(value):])
}

var (
	tabIndent      = regexp.MustCompile(`^[ -]*\t`)
	conflictMarker = regexp.MustCompile(`(?m)^(<{7}|>{7}) `)
)

const templateFix = "render the {{ template }} first, or use ${NAME} variables"

// syntaxFix guesses at the cause of a syntax error from the lines around it.
func syntaxFix(problem string, at, context spot) string {
	lines := at.text() + "\n" + context.text() + "\n" + spotAt(at.data, max(at.start-2, 0)).text()
	switch {
	case strings.Contains(lines, "```"):
		return "remove the Markdown code fence"
	case conflictMarker.Match(at.data):
		return "resolve the merge conflict in this file"
	case lookalike(lines) != "":
		return "this line or the one before has " + lookalike(lines) + ": retype it"
	case strings.Contains(problem, "escape") || strings.Contains(problem, "hexdecimal"):
		return `write a backslash in "double quotes" twice, or use 'single quotes'`
	case tabIndent.MatchString(at.text()) || strings.Contains(problem, "tab"):
		return "indent with spaces, not tabs"
	case strings.Contains(problem, "incompatible YAML"):
		return "remove the %YAML line"
	case strings.Contains(problem, "unexpected end of stream") || strings.Contains(problem, "document indicator"):
		return "close the quote"
	case strings.Contains(lines, "{{"):
		return templateFix
	case strings.Contains(problem, "cannot start any token"):
		return "quote a value that starts with @, % or a backtick"
	case strings.Contains(problem, "expected ','") || strings.Contains(problem, "node content"):
		return "close the bracket, and quote a value that has one of , : # ? { } [ ] in it"
	default:
		return "check the indentation and the space after each colon, and quote a value that has a colon in it or starts with [ or {"
	}
}
