// Package graph draws a spec's topology as Mermaid or DOT.
package graph

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/warren/warren/topology"
)

// Format is a language for graphs.
type Format string

// The formats. The zero value means Mermaid.
const (
	Mermaid Format = "mermaid"
	DOT     Format = "dot"
)

// Mark says what a plan does to an object.
type Mark int

// The marks. The zero value is none.
const (
	Added Mark = iota + 1
	Changed
	Removed
)

// Options choose what is drawn, and how.
type Options struct {
	Format Format
	// Focus, if set, keeps only the ways into and out of the queues, exchanges and delays of this name.
	Focus string
	// Depth limits Focus to so many edges in each direction. Zero is no limit.
	Depth int
	// Marks colours objects. Only what the spec has is drawn, so it must also hold the objects that are Removed.
	Marks map[topology.ID]Mark
	// OnlyMarked keeps the marked objects, the ends of marked edges, and the edges among those.
	OnlyMarked bool
}

// Write draws the spec. Equal specs give equal text.
func Write(w io.Writer, s *topology.Spec, opts Options) error {
	g := build(s, opts.Marks)
	if opts.Focus != "" {
		if err := g.focus(opts.Focus, opts.Depth); err != nil {
			return err
		}
	}
	if opts.OnlyMarked {
		g.onlyMarked()
	}
	var text strings.Builder
	switch cmp.Or(opts.Format, Mermaid) {
	case Mermaid:
		g.mermaid(&text)
	case DOT:
		g.dot(&text)
	default:
		return fmt.Errorf("%q is not a graph format", opts.Format)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

type shape int

const (
	exchangeShape shape = iota
	queueShape
	delayShape
)

type node struct {
	id    topology.ID
	name  string // in the output
	shape shape
	lines []string
	mark  Mark
	// outside nodes are external or on another broker; missing ones are named but do not exist.
	outside, missing bool
}

type edgeKind int

const (
	bindingEdge edgeKind = iota
	deadLetterEdge
	alternateEdge
	shovelEdge
)

type edge struct {
	from, to *node
	kind     edgeKind
	lines    []string
	mark     Mark
	// key, if set, is the routing key that messages have from here on.
	key *string
}

// colours returns the stroke and the fill for a mark.
func (m Mark) colours() (stroke, fill string) {
	switch m {
	case Added:
		return "#1a7f37", "#dafbe1"
	case Changed:
		return "#9a6700", "#fff8c5"
	default:
		return "#cf222e", "#ffebe9"
	}
}

// sign goes before a label, for readers who cannot tell the colours apart.
func (m Mark) sign() string { return [...]string{"", "+ ", "~ ", "- "}[m] }

func signed(m Mark, lines []string) []string {
	if m == 0 {
		return lines
	}
	if len(lines) == 0 {
		return []string{strings.TrimSpace(m.sign())}
	}
	return append([]string{m.sign() + lines[0]}, lines[1:]...)
}

// groups splits the nodes by vhost, unless they share one. Those on other brokers have none.
func (g *graph) groups() (vhosts []string, members map[string][]*node) {
	members = map[string][]*node{}
	for _, n := range g.nodes {
		if members[n.id.VHost] == nil {
			vhosts = append(vhosts, n.id.VHost)
		}
		members[n.id.VHost] = append(members[n.id.VHost], n)
	}
	if len(vhosts) == 1 || len(vhosts) == 2 && members[""] != nil {
		return []string{""}, map[string][]*node{"": g.nodes}
	}
	return vhosts, members
}
