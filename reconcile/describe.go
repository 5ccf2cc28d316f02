package reconcile

import (
	"fmt"
	"strings"

	"github.com/warren/warren/internal/words"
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
		described[i] = fmt.Sprintf("%s %s -> %s", words.Quote(f.Name), show(f.Old), show(f.New))
	}
	return strings.Join(described, ", ")
}

// holding reads "holds 3 messages", or admits that the number is unknown.
func holding(a topology.Activity) string {
	if a.Messages == nil {
		return "may hold messages"
	}
	return "holds " + words.Count(*a.Messages, "message")
}
