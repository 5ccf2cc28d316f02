package route

import (
	"slices"
	"strings"

	"github.com/warren/warren/topology"
)

// Conditions returns the headers that a binding's arguments ask for, and whether one of them is enough.
func Conditions(arguments topology.Table) (headers topology.Table, oneIsEnough bool) {
	mode, _ := arguments.Text("x-match")
	headers = topology.Table{}
	for name, value := range arguments {
		if name != "x-match" && (strings.HasSuffix(mode, "-with-x") || !strings.HasPrefix(name, "x-")) {
			headers[name] = value
		}
	}
	return headers, strings.HasPrefix(mode, "any")
}

type header struct{ name, value string }

func headerList(headers topology.Table) []header {
	list := make([]header, 0, len(headers))
	for _, name := range headers.Keys() {
		list = append(list, header{name, headers[name].String()})
	}
	return list
}

// headerIndex files a binding under each header that is enough for it, or under the rarest of those it needs.
type headerIndex struct {
	edges    []edge
	needs    [][]header
	byHeader map[header][]int
	always   []int
}

func newHeaderIndex(edges []edge) *headerIndex {
	x := &headerIndex{byHeader: map[header][]int{}}
	uses := map[header]int{}
	for _, e := range edges {
		conditions, oneIsEnough := Conditions(e.arguments())
		list := headerList(conditions)
		if oneIsEnough && len(list) == 0 {
			continue // matches nothing
		}
		for _, h := range list {
			uses[h]++
			if oneIsEnough {
				x.byHeader[h] = append(x.byHeader[h], len(x.edges))
			}
		}
		switch {
		case oneIsEnough:
			list = nil
		case len(list) == 0:
			x.always = append(x.always, len(x.edges))
		}
		x.edges, x.needs = append(x.edges, e), append(x.needs, list)
	}
	for i, needs := range x.needs {
		if len(needs) > 0 {
			rarest := slices.MinFunc(needs, func(a, b header) int { return uses[a] - uses[b] })
			x.byHeader[rarest] = append(x.byHeader[rarest], i)
		}
	}
	return x
}

func (x *headerIndex) match(p Probe, yield func(edge) bool) bool {
	if p.AnyHeaders {
		yieldAll(x.edges, yield)
		return true
	}
	headers := headerList(p.Headers)
	candidates := slices.Clone(x.always)
	for _, h := range headers {
		candidates = append(candidates, x.byHeader[h]...)
	}
	slices.Sort(candidates)
	for _, i := range slices.Compact(candidates) {
		lacksOne := slices.ContainsFunc(x.needs[i], func(h header) bool { return !slices.Contains(headers, h) })
		if !lacksOne && !yield(x.edges[i]) {
			break
		}
	}
	return true
}
