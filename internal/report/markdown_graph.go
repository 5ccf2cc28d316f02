package report

import (
	"maps"
	"strings"

	"github.com/warren/warren/internal/graph"
	"github.com/warren/warren/reconcile"
	"github.com/warren/warren/topology"
)

// A graph of more changes, or of more text, is no help to a reader.
const (
	mostDrawn  = 60
	graphLimit = 12_000
)

// graph draws what changed, with what it is connected to. It is empty where nothing that changed can be drawn.
func (m markdown) graph() string {
	const tooLarge = "> What changed is too large to draw here. `warren graph --focus NAME` draws a part.\n\n"
	switch {
	case len(m.Plan.Changes) == 0:
		return ""
	case len(m.Plan.Changes) > mostDrawn:
		return tooLarge
	}
	drawn, marks := *m.Spec, map[topology.ID]graph.Mark{}
	drawn.Objects = maps.Clone(drawn.Objects)
	for _, c := range m.Plan.Changes {
		switch c.Action {
		case reconcile.Create:
			marks[c.ID] = graph.Added
		case reconcile.Delete:
			marks[c.ID], drawn.Objects[c.ID] = graph.Removed, c.Old
		default:
			marks[c.ID] = graph.Changed
		}
	}
	var text strings.Builder
	switch err := graph.Write(&text, &drawn, graph.Options{Marks: marks, OnlyMarked: true}); {
	case err != nil || text.Len() > graphLimit:
		return tooLarge
	case strings.Count(text.String(), "\n") <= 1:
		return ""
	}
	return "```mermaid\n" + text.String() + "```\n\n"
}
