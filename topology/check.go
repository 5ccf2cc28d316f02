package topology

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/warren/warren/internal/words"
)

// CodeSuspect is a setting that the broker stores and then ignores, or that only a plugin or a newer release could
// know. It can be allowed, so that a spec can describe a broker which already has the mistake.
const CodeSuspect Code = "suspect-setting"

// Problem is something in one object that the broker would refuse or silently ignore.
type Problem struct {
	// Field is a name from [Resource.Fields], or "name", or empty.
	Field string
	// Message does not name the object, and holds no secrets.
	Message string
	Fix     string
	// Code is [CodeInvalid] or [CodeSuspect].
	Code Code
}

// Finding reports the problem as an error in a declared object.
func (p Problem) Finding(id ID, d Declaration) Finding {
	return Finding{
		Code: p.Code, Severity: SeverityError, Object: id, Position: d.At(p.Field),
		Message: id.String() + ": " + p.Message, Fix: p.Fix,
	}
}

// Check lists what a broker of that version would refuse or silently ignore in the object. With the zero version,
// or a queue that has no type, it lists what is wrong whichever they turn out to be.
func Check(r Resource, v Version) []Problem {
	c := checker{version: v}
	switch r := r.(type) {
	case Queue:
		c.queue(r)
	case Exchange:
		c.exchange(r)
	case Binding:
		c.binding(r)
	case Policy:
		c.policy(r)
	case VHost:
		c.vhost(r)
	case Limit:
		c.limit(KindLimit, "name", r.Name, Int(r.Value))
	case User:
		c.user(r)
	case Permission:
		c.name("user", r.User)
	case TopicPermission:
		c.name("user", r.User)
	case Parameter:
		c.parameter(r)
	case GlobalParameter:
		c.name("name", r.Name)
	}
	return c.problems
}

type checker struct {
	version  Version
	problems []Problem
}

func (c *checker) report(code Code, field, fix, format string, args ...any) {
	c.problems = append(c.problems, Problem{Code: code, Field: field, Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (c *checker) refuse(field, fix, format string, args ...any) {
	c.report(CodeInvalid, field, fix, format, args...)
}

func (c *checker) suspect(field, fix, format string, args ...any) {
	c.report(CodeSuspect, field, fix, format, args...)
}

// before reports whether the broker is known to be older than a release.
func (c *checker) before(release Version) bool {
	return c.version.Before(release.Major, release.Minor)
}

// needs refuses something that the broker is too old for.
func (c *checker) needs(release Version, field, what string) {
	if c.before(release) {
		c.refuse(field, "remove it, or upgrade the broker", "%s needs RabbitMQ %d.%d, and the broker is %s",
			what, release.Major, release.Minor, c.version)
	}
}

// maxShortText is the longest name, routing key or table key that AMQP can carry.
const maxShortText = 255

func (c *checker) name(field, name string) {
	switch {
	case name == "":
		c.refuse(field, "", "%s is empty", field)
	case name == "." || name == "..":
		c.refuse(field, "choose another name", "the management API cannot address the name %q", name)
	case strings.ContainsAny(name, "\r\n"):
		c.refuse(field, "write it on one line", "%s has a line break, which RabbitMQ would strip", field)
	default:
		c.shortText(field, field, name)
	}
}

func (c *checker) shortText(field, what, text string) {
	if len(text) > maxShortText {
		c.refuse(field, "shorten it", "%s is %d bytes long, and AMQP allows %d", what, len(text), maxShortText)
	}
	if !utf8.ValidString(text) {
		c.refuse(field, "", "%s is not UTF-8 text", what)
	}
}

var agePattern = regexp.MustCompile(`^0*[1-9]\d*[YMDhms]$`)

// Allows reports whether the value is in the domain.
func (d Domain) Allows(value Value) bool {
	switch v := value.(type) {
	case Int:
		return d.Shape == ShapeAny || d.Shape == ShapeInt && d.Min <= int64(v) && int64(v) <= d.Max
	case String:
		return d.Fits(v) && (d.Words == nil || slices.Contains(d.Words, string(v))) &&
			(d.Shape != ShapeAge || agePattern.MatchString(string(v)))
	default:
		return d.Fits(v)
	}
}

// describe completes the sentence "it must be ...".
func (d Domain) describe() string {
	switch {
	case d.Words != nil:
		return words.Alternatives(d.Words)
	case d.Shape == ShapeText:
		return "text"
	case d.Shape == ShapeBool:
		return "true or false"
	case d.Shape == ShapeAge:
		return "a number above zero and one of the units Y, M, D, h, m and s"
	case d.Min == math.MinInt64:
		return "a whole number"
	case d.Max == math.MaxInt64:
		return "a whole number, " + d.Unit.Format(Int(d.Min)) + " or more"
	default:
		return "from " + d.Unit.Format(Int(d.Min)) + " to " + d.Unit.Format(Int(d.Max))
	}
}

// value reports a value outside its domain, and returns whether it is inside.
func (c *checker) value(code Code, field string, d Domain, value Value) bool {
	if d.Allows(value) {
		return true
	}
	var fix string
	if text, ok := value.(String); ok {
		fix = words.DidYouMean(string(text), slices.Values(d.Words))
	}
	c.report(code, field, fix, "%s must be %s, not %s", field, d.describe(), d.Unit.Format(Redact(value)))
	return false
}

// unknown reports a key that RabbitMQ refuses, unless a plugin or a newer release has added it.
func (c *checker) unknown(field, what, key string, known Settings) {
	fix := words.DidYouMean(key, maps.Keys(known))
	if fix == "" {
		fix = "remove it, unless a plugin or a newer release adds it"
	}
	c.suspect(field, fix, "%s is not a known %s", words.Quote(key), what)
}
