package route

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// answer is the result of a question that may be beyond the model.
type answer int

const (
	no answer = iota
	maybe
	yes
)

// pattern is a policy's PCRE pattern, which the broker matches on bytes.
type pattern struct {
	compiled *regexp.Regexp // nil if Go cannot evaluate it
	// prefix is how every matching name starts, if there is no more to go by.
	prefix string
	// byLocale is set if the pattern asks what a letter is, on which Erlang releases disagree beyond ASCII.
	byLocale bool
	// needs holds sets of texts. A matching name contains one text of every set.
	needs [][]string
}

var (
	localeSyntax  = regexp.MustCompile(`\\[wWbBsSpP]|\[:|\(\?[a-zA-Z]*i`)
	literalPrefix = regexp.MustCompile(`^\^((?:[\w-]|\\[.:/-])+)(?:$|[(\[.\\$])`)
)

func newPattern(text string) pattern {
	tree, err := syntax.Parse(asBytes(text), syntax.Perl)
	if err == nil && !strings.Contains(text, `\v`) && !strings.Contains(text, "{,") { // those two mean something else in PCRE
		compiled, _ := regexp.Compile(asBytes(text))
		return pattern{compiled: compiled, byLocale: localeSyntax.MatchString(text), needs: neededTexts(tree)}
	}
	if found := literalPrefix.FindStringSubmatch(text); found != nil && !strings.Contains(text, "|") {
		prefix := strings.ReplaceAll(found[1], `\`, "")
		return pattern{prefix: prefix, needs: [][]string{{prefix}}}
	}
	return pattern{}
}

// Evaluable reports whether the model can tell which names a policy's pattern matches.
func Evaluable(text string) bool { return newPattern(text).compiled != nil }

// matches takes a name that has been through [asBytes].
func (p pattern) matches(name string) answer {
	switch {
	case p.compiled == nil && strings.HasPrefix(name, p.prefix), p.byLocale && !isASCII(name):
		return maybe
	case p.compiled != nil && p.compiled.MatchString(name):
		return yes
	default:
		return no
	}
}

// asBytes makes a character of each byte, since Go's patterns match characters.
func asBytes(text string) string {
	if isASCII(text) {
		return text
	}
	runes := make([]rune, len(text))
	for i := range len(text) {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func neededTexts(re *syntax.Regexp) [][]string {
	var needs [][]string
	switch re.Op {
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase == 0 {
			needs = [][]string{{string(re.Rune)}}
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range re.Sub {
			needs = append(needs, neededTexts(sub)...)
		}
	case syntax.OpAlternate:
		var oneOf []string
		for _, sub := range re.Sub {
			branch := neededTexts(sub)
			if len(branch) == 0 {
				return nil
			}
			oneOf = append(oneOf, slices.MaxFunc(branch, func(a, b []string) int { return len(a[0]) - len(b[0]) })...)
		}
		needs = [][]string{oneOf}
	default:
	}
	return needs
}

// ExampleName returns a short name that a policy's pattern matches, if it finds one.
func ExampleName(text string) (string, bool) {
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return "", false
	}
	name := shortestMatch(tree)
	return name, newPattern(text).matches(asBytes(name)) == yes
}

func shortestMatch(re *syntax.Regexp) string {
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpCharClass:
		return string(re.Rune[:min(1, len(re.Rune))])
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "x"
	case syntax.OpCapture, syntax.OpPlus, syntax.OpAlternate:
		return shortestMatch(re.Sub[0])
	case syntax.OpRepeat:
		return strings.Repeat(shortestMatch(re.Sub[0]), re.Min)
	case syntax.OpConcat:
		var text strings.Builder
		for _, sub := range re.Sub {
			text.WriteString(shortestMatch(sub))
		}
		return text.String()
	default:
		return ""
	}
}
