package cli

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// A run is short and keeps most of what it allocates, so collecting early frees little.
	gcPercent    = 400
	memoryBudget = 240 << 20
)

// tuneMemory trades memory for speed, up to a budget, unless the user has settings of their own.
func (p *process) tuneMemory() {
	if p.getenv("GOGC") == "" && p.getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(gcPercent)
		limitMemory(memoryBudget)
	}
}

// limitMemory looks again after each collection, or a spec that needs more than the budget would collect without end.
func limitMemory(limit int64) {
	debug.SetMemoryLimit(limit)
	runtime.AddCleanup(new(*byte), func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		limitMemory(max(memoryBudget, int64(live[0].Value.Uint64())*3/2))
	}, struct{}{})
}
