package spec

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
)

// Schema returns a JSON Schema (draft 7) of one document of a spec, for editors. It cannot see every mistake
// that [Load] does.
func Schema() []byte {
	s := documentMapping.schema()
	s.Dialect, s.Title = "http://json-schema.org/draft-07/schema#", "Warren spec"
	s.Description = "The exchanges, queues, bindings and other objects that a RabbitMQ vhost should have."
	data, _ := json.MarshalIndent(s.orNull(true), "", "  ") //nolint:errchkjson // only text, lists and maps
	return append(data, '\n')
}

// schema is the part of JSON Schema that the spec needs. The zero value accepts anything.
type schema struct {
	Dialect              string            `json:"$schema,omitempty"`
	Title                string            `json:"title,omitempty"`
	Description          string            `json:"description,omitempty"`
	Type                 []string          `json:"type,omitempty"`
	Enum                 []string          `json:"enum,omitempty"`
	Pattern              string            `json:"pattern,omitempty"`
	AnyOf                []schema          `json:"anyOf,omitempty"`
	Items                *schema           `json:"items,omitempty"`
	MinItems             int               `json:"minItems,omitempty"`
	Required             []string          `json:"required,omitempty"`
	Properties           map[string]schema `json:"properties,omitempty"`
	PatternProperties    map[string]schema `json:"patternProperties,omitempty"`
	AdditionalProperties *bool             `json:"additionalProperties,omitempty"`
}

// describer makes a schema when it is asked for, so that the commands which need none start faster.
type describer func() schema

func anySchema() schema  { return schema{} }
func textSchema() schema { return schema{Type: []string{"string", "number", "boolean"}} }

func booleanSchema() schema {
	return patternSchema(anyCase("true", "false", "yes", "no", "on", "off"), "boolean")()
}

const durationPattern = `([0-9.]+\s*([mM][sS]|[smhdSHD])\s*)+`

var (
	integerSchema  = patternSchema(`[-+]?[0-9_]+`, "integer")
	durationSchema = patternSchema(`-?[0-9_]+|`+durationPattern, "integer")
	sizeSchema     = patternSchema(`[0-9_]+|([0-9.]+\s*([kKmMgGtT][iI]?)?[bB]\s*)+`, "integer")
	ageSchema      = patternSchema(`[0-9]+[YyM]?|`+durationPattern, "integer")
)

// patternSchema accepts text that matches the pattern, text with a variable in it, and the other JSON types.
func patternSchema(pattern string, otherTypes ...string) describer {
	return func() schema {
		return schema{Type: append([]string{"string"}, otherTypes...), Pattern: `^(` + pattern + `)$|\$\{`}
	}
}

// enumSchema lists the words for completion, and accepts their other spellings too.
func enumSchema(words []string) describer {
	return func() schema { return schema{AnyOf: []schema{{Enum: words}, patternSchema(anyCase(words...))()}} }
}

func anyOf(options ...describer) describer {
	return func() (s schema) {
		for _, option := range options {
			s.AnyOf = append(s.AnyOf, option())
		}
		return s
	}
}

func listOf(entry describer, minItems int) describer {
	return func() schema { return schema{Type: []string{"array"}, Items: new(entry()), MinItems: minItems} }
}

func orNull(d describer) describer { return func() schema { return d().orNull(true) } }

// sectionOf is for a list whose key may also stand alone.
func sectionOf(entry describer) describer { return orNull(listOf(entry, 0)) }

// anyCase spells out both cases of each letter, since the patterns of JSON Schema take no flags.
func anyCase(words ...string) string {
	var pattern strings.Builder
	for _, c := range strings.Join(words, "|") {
		switch {
		case unicode.IsLetter(c):
			pattern.WriteString("[" + string(c) + string(unicode.ToUpper(c)) + "]")
		case c == '-' || c == '_':
			pattern.WriteString("[-_]")
		case c == '|':
			pattern.WriteRune(c)
		default:
			pattern.WriteString(regexp.QuoteMeta(string(c)))
		}
	}
	return pattern.String()
}

func (s schema) orNull(nullable bool) schema {
	switch {
	case !nullable:
	case s.Type != nil && s.Type[len(s.Type)-1] != "null":
		s.Type = append(s.Type, "null")
	case s.Type == nil && s.AnyOf != nil:
		s.AnyOf = append(s.AnyOf, schema{Type: []string{"null"}})
	}
	return s
}

func (m *mapping[T]) schema() schema {
	s := schema{Type: []string{"object"}, Properties: map[string]schema{}, AdditionalProperties: new(false)}
	var settings []string
	for _, f := range m.fields {
		property := f.schema().orNull(m.nullable && f.need == optional)
		property.Description = f.doc
		s.Properties[f.key] = property
		if f.need == identifying || f.need == required && m.index("absent") < 0 {
			s.Required = append(s.Required, f.key)
		} else if f.need == required {
			settings = append(settings, f.key)
		}
	}
	if settings != nil {
		s.AnyOf = []schema{{Required: settings}, {Required: []string{"absent"}}}
	}
	if m.rest != nil {
		m.rest.describe(&s)
	}
	return s
}
