package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/warren/warren/internal/words"
	"github.com/warren/warren/topology"
)

const (
	// MaxBytes is the size of the largest file that [Read] takes.
	MaxBytes  = 64 << 20
	maxErrors = 100
)

// node is a JSON value and its place in the file.
type node struct {
	key    string // in the object that holds it
	json   json.RawMessage
	offset int
}

// children returns the entries of an object or a list, which must be valid JSON.
func (n node) children() []node {
	decoder := json.NewDecoder(bytes.NewReader(n.json))
	opening, _ := decoder.Token()
	var children []node
	for decoder.More() {
		var child node
		if opening == json.Delim('{') {
			key, _ := decoder.Token()
			child.key, _ = key.(string)
		}
		if decoder.Decode(&child.json) != nil {
			break
		}
		child.offset = n.offset + int(decoder.InputOffset()) - len(child.json)
		children = append(children, child)
	}
	return children
}

func (n node) isObject() bool { return n.json[0] == '{' }
func (n node) isList() bool   { return n.json[0] == '[' }
func (n node) isNull() bool   { return n.json[0] == 'n' }

// scanner decodes one file, and collects what is wrong with it and what it passes over.
type scanner struct {
	name     string
	text     []byte
	findings topology.Findings
	// skipped counts each reason for leaving something out.
	skipped map[string]int
}

// open returns the file's top-level value.
func (s *scanner) open(data []byte) (root node, ok bool) {
	if len(data) > MaxBytes {
		s.fail(node{}, "export one vhost at a time", "the file is larger than %d MiB", MaxBytes>>20)
		return root, false
	}
	s.text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	for offset, r := range string(s.text) {
		if r == utf8.RuneError && !bytes.HasPrefix(s.text[offset:], []byte(string(utf8.RuneError))) {
			s.fail(node{offset: offset}, "save it as UTF-8", "the file is not UTF-8 text")
			return root, false
		}
	}
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(s.text, &root.json)); bad {
		s.fail(node{offset: max(0, int(syntax.Offset)-1)}, "", "the file is not valid JSON: %s", syntax)
		return root, false
	}
	if root.offset = len(s.text) - len(bytes.TrimLeft(s.text, " \t\r\n")); !root.isObject() {
		s.fail(root, "", "a definitions file is a JSON object")
		return root, false
	}
	return root, true
}

func (s *scanner) position(n node) topology.Position {
	before := s.text[:n.offset]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return topology.Position{File: s.name, Line: 1 + bytes.Count(before, []byte("\n")), Column: 1 + utf8.RuneCount(line)}
}

func (s *scanner) full() bool { return len(s.findings) >= maxErrors }

func (s *scanner) fail(at node, fix, format string, args ...any) {
	if !s.full() {
		s.findings = append(s.findings, topology.Finding{
			Code: topology.CodeInvalid, Severity: topology.SeverityError, Position: s.position(at), Message: fmt.Sprintf(format, args...), Fix: fix,
		})
	}
}

func (s *scanner) skip(format string, args ...any) { s.skipped[fmt.Sprintf(format, args...)]++ }

func (s *scanner) notes() []string {
	notes := slices.Sorted(maps.Keys(s.skipped))
	for i, note := range notes {
		if count := s.skipped[note]; count > 1 {
			notes[i] = fmt.Sprintf("%s (%d times)", note, count)
		}
	}
	return notes
}

// decode fills a struct from an object, key by key, so that each mistake has its own place. A null is a key left out.
func (s *scanner) decode(n node, what string, target any, required ...string) bool {
	if !n.isObject() {
		s.fail(n, "", "an entry of %s must be an object", what)
		return false
	}
	errorsBefore, given := len(s.findings), map[string]bool{}
	for _, entry := range n.children() {
		field := fieldByKey(reflect.ValueOf(target).Elem(), entry.key)
		switch {
		case entry.isNull():
		case !field.IsValid():
			s.skip("left out the key %s of %s, which RabbitMQ does not import either", words.Quote(entry.key), what)
		default:
			given[entry.key] = true
			s.decodeValue(entry, field.Addr().Interface())
		}
	}
	for _, key := range required {
		if !given[key] {
			s.fail(n, "", "an entry of %s has no %s", what, key)
		}
	}
	return len(s.findings) == errorsBefore
}

// decodeValue never repeats the value, which may be a secret.
func (s *scanner) decodeValue(n node, target any) {
	if json.Unmarshal(n.json, target) == nil {
		return
	}
	kind := reflect.TypeOf(target).Elem()
	if kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	s.fail(n, "", "%s must be %s", n.key, map[reflect.Kind]string{
		reflect.String: "text in quotes", reflect.Bool: "true or false", reflect.Int64: "a whole number",
		reflect.Slice: "a list of text", reflect.Map: "an object", reflect.Struct: "an object with RabbitMQ's keys and types",
	}[kind.Kind()])
}

func fieldByKey(object reflect.Value, key string) reflect.Value {
	for field, value := range object.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == key && name != "" {
			return value
		} else if name == "" && field.Anonymous {
			if inner := fieldByKey(value, key); inner.IsValid() {
				return inner
			}
		}
	}
	return reflect.Value{}
}
