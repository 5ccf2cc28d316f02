package reconcile

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/warren/warren/topology"
)

// describeFields reads "message_ttl 10m -> 5m, durable false -> true".
func describeFields(fields []FieldChange) string {
	described := make([]string, len(fields))
	for i, f := range fields {
		show := func(v topology.Value) string {
			if v == nil {
				return "unset"
			}
			return f.Unit.Format(v)
		}
		described[i] = fmt.Sprintf("%s %s -> %s", topology.Quote(f.Name), show(f.Old), show(f.New))
	}
	return strings.Join(described, ", ")
}

// count reads "1 message" or "1,204 messages".
func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

// holding reads "holds 3 messages", or admits that the number is unknown.
func holding(a topology.Activity) string {
	if a.Messages == nil {
		return "may hold messages (the count is unknown)"
	}
	return "holds " + count(*a.Messages, "message")
}

// listIDs names the first few objects, and counts the rest.
func listIDs(ids []topology.ID) string {
	const most = 5
	var names []string
	for _, id := range ids[:min(len(ids), most)] {
		names = append(names, id.String())
	}
	if len(ids) > most {
		names = append(names, fmt.Sprintf("%d more", len(ids)-most))
	}
	return strings.Join(names, ", ")
}
