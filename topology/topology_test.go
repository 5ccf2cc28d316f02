package topology_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren/topology"
)

func TestDurations(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"500ms": "500ms", "90s": "90s", "1h30m": "90m", "7d": "7d", "60000": "1m", "1.5s": "1500ms", "0": "0s",
		"30 S": "30s", "1h\u00a05m": "65m", "3h1s": "3h1s", "010": "10ms",
		"": "", "-1": "", "1M": "", "5m1h": "", "1.5": "", "0.5ms": "", "1s5": "", "ms": "", "999999d": "", "1,000": "",
	} {
		got, err := topology.ParseDuration(text)
		if (err != nil) != (want == "") || err == nil && topology.FormatDuration(got) != want {
			t.Errorf("%q: got %v, %v; want %q", text, got, err, want)
		}
	}
}

func TestSizes(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]int64{"64MiB": 64 << 20, "1GB": 1e9, "1.5 kb": 1500, "7": 7, "1M": -1, "0.5B": -1, "99999999TiB": -1} {
		if got, err := topology.ParseSize(text); (err != nil) != (want < 0) || err == nil && got != want {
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
		if got, err := topology.ParseDuration(topology.FormatDuration(d)); err != nil || got != d {
			t.Fatalf("%v became %v, %v", d, got, err)
		}
		if got, err := topology.ParseSize(topology.FormatSize(n)); err != nil || got != n {
			t.Fatalf("%d became %d, %v", n, got, err)
		}
	}
}

func TestValuesKeepTheirTypesInJSON(t *testing.T) {
	t.Parallel()
	want := topology.Table{
		"big": topology.Int(9007199254740993), "whole": topology.Float(5000), "text": topology.String("1"),
		"nested": topology.List{topology.Table{}, topology.List{}, topology.Null{}, topology.Bool(true)},
	}
	data, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var got topology.Table
	if err := json.Unmarshal(data, &got); err != nil || !topology.Equal(got, want) {
		t.Errorf("got %v, %v from %s", got, err, data)
	}
	if err := json.Unmarshal([]byte("[]"), &got); err != nil || len(got) > 0 {
		t.Errorf("[] gave %v, %v", got, err)
	}
}

func TestDifferentBindingsHaveDifferentIDs(t *testing.T) {
	t.Parallel()
	names := []string{"", "a", "a -> a", "exchange", "exchange a", `"a"`, "[a]", "{a:", "\x1b[31m", "\xff"}
	tables := []topology.Table{nil, {"a": topology.Int(1)}, {"a": topology.Float(1)}, {"a": topology.String("1")}}
	seen := map[topology.ID]topology.Binding{}
	for _, source := range names {
		for _, destination := range names {
			for _, key := range names {
				for i := range 2 * len(tables) {
					b := topology.Binding{Source: source, Destination: destination, RoutingKey: key, ToExchange: i%2 == 0, Arguments: tables[i/2]}
					if other, taken := seen[b.ID()]; taken || strings.ContainsRune(b.ID().String(), '\x1b') {
						t.Fatalf("%#v and %#v are both %s", b, other, b.ID())
					}
					seen[b.ID()] = b
				}
			}
		}
	}
}

func TestGlobs(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		glob topology.Glob
		name string
		want bool
	}{
		{"order.*", "order.a/b\nc", true}, {"order.*", "orders", false}, {"a?c", "aéc", true}, {"[a]", "a", false}, {"a", "ab", false},
		{topology.LiteralGlob(`a*\?`), `a*\?`, true}, {topology.LiteralGlob("a*"), "ab", false}, {`a\`, `a\`, true},
	} {
		if got := topology.Matcher(test.glob)(test.name); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestConsent(t *testing.T) {
	t.Parallel()
	queue := topology.QueueID("/", "a:b")
	for consent, want := range map[string]bool{
		"replace": true, "replace:a:b": true, "REPLACE:a*": true, "replace:": false, "replace:a": false, "consumers": false, "*": false,
	} {
		if got := topology.NewSpec().Allower([]topology.Consent{topology.ParseConsent(consent)})(topology.HazardReplace, queue); got != want {
			t.Errorf("%q: got %v", consent, got)
		}
	}
	if topology.NewSpec().Allower([]topology.Consent{{Code: topology.CodeUnsafe}})(topology.CodeUnsafe, queue) {
		t.Error("a consent accepted what is unsafe")
	}
}

func TestRedact(t *testing.T) {
	t.Parallel()
	for _, value := range []topology.Value{
		topology.String("amqp://user:hunter2@host/vhost"),
		topology.String("amqp://user:a@b/ hunter2@host"),
		topology.String(`amqp://user:a"hunter2@host`),
		topology.String("amqps://host?cacertfile=ca&password=hunter2"),
		topology.List{topology.Table{"uri": topology.List{topology.String("amqp://u:hunter2@h")}}},
		topology.Table{"client-secret": topology.String("hunter2")},
	} {
		if shown := topology.Redact(value).String(); strings.Contains(shown, "hunter2") || !strings.Contains(shown, topology.Hidden) {
			t.Errorf("%s is shown as %s", value, shown)
		}
	}
}
