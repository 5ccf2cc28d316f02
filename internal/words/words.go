// Package words holds the phrases that findings, notes and reports share.
package words

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warren/warren/topology"
)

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
	return "about " + topology.FormatDuration((d + step - 1).Truncate(step))
}

// Some names the first few objects, and counts the rest.
func Some(ids []topology.ID) string {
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
