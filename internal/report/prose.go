package report

import (
	"regexp"
	"strings"
)

// code returns the text as a Markdown code span, the only place where GitHub links no "@name" or "#1".
func code(text string) string {
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 || strings.TrimSpace(text) != text || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}

// proseWriter turns sentences with users' names in them into Markdown that shows them as they are.
type proseWriter struct{ word, plain *regexp.Regexp }

func newProseWriter() proseWriter {
	return proseWriter{
		word:  regexp.MustCompile(`(?:"(?:\\.|[^"\\])*"|\S)+`),
		plain: regexp.MustCompile(`^(?:[A-Za-z0-9]+(?:['-][A-Za-z]+)*|\d[\d,]*%?|->)$`),
	}
}

// prose puts each word that is not plain language into a code span.
func (p proseWriter) prose(text string) string {
	return p.word.ReplaceAllStringFunc(Line(text), func(word string) string {
		opened := strings.TrimPrefix(word, "(")
		bare := strings.TrimRight(opened, ").,;:")
		switch {
		case p.plain.MatchString(bare):
			return word
		case bare == "":
			return code(word)
		}
		return strings.TrimSuffix(word, opened) + code(bare) + opened[len(bare):]
	})
}
