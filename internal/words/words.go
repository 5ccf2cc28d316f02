// Package words holds the phrases that errors, findings and reports share.
package words

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/warren/warren/internal/units"
)

// Quote returns a name as it is if it reads as one word, and as a Go string literal otherwise, so that no name can
// pass for other text or reach a terminal as a control sequence.
func Quote(name string) string {
	plain := name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r == ' ' || r == '"' || r == '[' || r == ']' || r == utf8.RuneError || !unicode.IsPrint(r)
	})
	if plain {
		return name
	}
	return strconv.Quote(name)
}

// Alternatives lists words as "a, b or c".
func Alternatives[S ~string](words []S) string {
	var text strings.Builder
	for i, word := range words {
		switch {
		case i == 0:
		case i == len(words)-1:
			text.WriteString(" or ")
		default:
			text.WriteString(", ")
		}
		text.WriteString(string(word))
	}
	return text.String()
}

// Count writes a number of things, such as "1,204 messages".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// About writes an estimate, rounded up so that whoever comes back then is not early.
func About(d time.Duration) string {
	step := time.Second
	switch {
	case d > 24*time.Hour:
		step = time.Hour
	case d > 2*time.Minute:
		step = time.Minute
	}
	return "about " + units.FormatDuration((d + step - 1).Truncate(step))
}

// Some names the first few objects, and counts the rest.
func Some[T fmt.Stringer](ids []T) string {
	const shown = 5
	var names []string
	for _, id := range ids[:min(len(ids), shown)] {
		names = append(names, id.String())
	}
	if len(ids) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(ids)-shown)
	}
	return strings.Join(names, ", ")
}
