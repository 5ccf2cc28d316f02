package topology

import "slices"

// State is a set of objects.
type State map[ID]Resource

// NewState returns a state that holds the resources.
func NewState(resources ...Resource) State {
	s := make(State, len(resources))
	s.Add(resources...)
	return s
}

// Add stores the resources, in place of any with the same IDs.
func (s State) Add(resources ...Resource) {
	for _, r := range resources {
		s[r.ID()] = r
	}
}

// Has reports whether the state holds the object.
func (s State) Has(id ID) bool {
	_, ok := s[id]
	return ok
}

// All returns the resources of type T, ordered by ID. All[Resource] returns every one.
func All[T Resource](s State) []T {
	type entry struct {
		id       ID
		resource Resource
	}
	var entries []*entry // Sorting moves pointers much faster than IDs.
	for id, r := range s {
		if _, ok := r.(T); ok {
			entries = append(entries, &entry{id, r})
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return a.id.Compare(b.id) })
	all := make([]T, len(entries))
	for i, e := range entries {
		all[i], _ = e.resource.(T)
	}
	return all
}

// Get returns the resource with the ID, if the state has it and it is a T.
func Get[T Resource](s State, id ID) (T, bool) {
	r, ok := s[id].(T)
	return r, ok
}
