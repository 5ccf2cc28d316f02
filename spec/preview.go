package spec

import (
	"slices"
	"strings"
	"sync"
)

// previewBytes is the size from which parsing takes long enough to be worth overlapping.
const previewBytes = 32 << 10

// preview skims the files for the vhosts that they name, which is far quicker than parsing them. It finds
// none in a small spec, or in one that it can tell will not load.
func preview(sources []source, vars variables) []string {
	var texts []string
	size := 0
	for i := range sources {
		sources[i].read = sync.OnceValues(sources[i].read)
		data, err := sources[i].read()
		if err != nil || len(data) > maxFileBytes {
			return nil
		}
		texts, size = append(texts, string(data)), size+len(data)
	}
	if size < previewBytes {
		return nil
	}
	var vhosts []string
	for _, text := range texts {
		for _, reference := range references(text) {
			if _, set := vars[reference.variable]; !set && reference.text == "" {
				return nil
			}
		}
		for document := range strings.SplitSeq(text, "\n---") {
			vhosts = append(vhosts, skimVHost(document, vars)...)
		}
	}
	slices.Sort(vhosts)
	return slices.Compact(vhosts)
}

// skimVHost returns the vhost of a document that has it on a line of its own, or has queues and names none.
func skimVHost(document string, vars variables) (found []string) {
	for line := range strings.Lines(document) {
		if strings.HasPrefix(line, "queues:") && !strings.Contains(document, vhostField.key) {
			return []string{defaultVHost}
		}
		if !strings.HasPrefix(line, vhostField.key+":") {
			continue
		}
		r := &reader{vars: vars}
		r.readFile(memorySource("", []byte(line)), r.readDocument)
		if len(r.findings) == 0 {
			found = []string{r.doc.vhost.Name}
		}
		break
	}
	return found
}
