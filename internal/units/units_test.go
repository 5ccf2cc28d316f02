package units_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/warren/warren/internal/units"
)

func TestDurations(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"500ms": "500ms", "90s": "90s", "1h30m": "90m", "7d": "7d", "60000": "1m", "1.5s": "1500ms", "0": "0s",
		"30 S": "30s", "1h\u00a05m": "65m", "3h1s": "3h1s", "010": "10ms",
		"": "", "-1": "", "1M": "", "5m1h": "", "1.5": "", "0.5ms": "", "1s5": "", "ms": "", "999999d": "", "1,000": "",
	} {
		got, err := units.ParseDuration(text)
		if (err != nil) != (want == "") || err == nil && units.FormatDuration(got) != want {
			t.Errorf("%q: got %v, %v; want %q", text, got, err, want)
		}
	}
}

func TestSizes(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]int64{"64MiB": 64 << 20, "1GB": 1e9, "1.5 kb": 1500, "7": 7, "1M": -1, "0.5B": -1, "99999999TiB": -1} {
		if got, err := units.ParseSize(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestFormattedUnitsParseBack(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		n := r.Int64N(3000) * []int64{1, 1000, 1024, 60_000, 1 << 20, 86_400_000}[r.IntN(6)]
		d := time.Duration(n) * time.Millisecond
		if got, err := units.ParseDuration(units.FormatDuration(d)); err != nil || got != d {
			t.Fatalf("%v became %v, %v", d, got, err)
		}
		if got, err := units.ParseSize(units.FormatSize(n)); err != nil || got != n {
			t.Fatalf("%d became %d, %v", n, got, err)
		}
	}
}
