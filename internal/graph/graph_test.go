package graph_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/warren/warren/internal/graph"
	"github.com/warren/warren/spec"
	"github.com/warren/warren/topology"
)

func draw(t *testing.T, yaml string, opts graph.Options) string {
	t.Helper()
	s, err := spec.Parse("spec.yaml", []byte(yaml), spec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := graph.Write(&text, s, opts); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

const hub = `
exchanges: [{name: x, type: topic}]
queues:
  - {name: wait.a, message_ttl: 1m, dead_letter: {exchange: x, routing_key: a}}
  - {name: wait.b, message_ttl: 1m, dead_letter: {exchange: x, routing_key: b}}
  - {name: work.a}
  - {name: work.b, dead_letter: {exchange: retry}}
bindings:
  - {exchange: x, queue: work.a, routing_key: a}
  - {exchange: x, queue: work.b, routing_key: b}
delays: [{name: retry, up_to: 1h, to: {queue: work.b}}]`

func TestFocusFollowsTheKeysOfDeadLetters(t *testing.T) {
	for _, c := range []struct {
		opts graph.Options
		want string
	}{
		{graph.Options{Focus: "wait.a"}, "wait.a work.a"},
		{graph.Options{Focus: "work.a"}, "wait.a work.a"},
		{graph.Options{Focus: "wait.b"}, "wait.b work.b retry"},
		{graph.Options{Focus: "wait.b", Depth: 2}, "wait.b work.b"},
		{graph.Options{Focus: "retry.1x1s", Depth: 1}, "work.b retry"},
	} {
		text := draw(t, hub, c.opts)
		var drawn []string
		for _, name := range []string{"wait.a", "wait.b", "work.a", "work.b", "retry"} {
			if strings.Contains(text, name) {
				drawn = append(drawn, name)
			}
		}
		if got := strings.Join(drawn, " "); got != c.want {
			t.Errorf("%+v draws %s:\n%s", c.opts, got, text)
		}
	}
}

func TestOnlyWhatChanged(t *testing.T) {
	got := draw(t, hub, graph.Options{OnlyMarked: true, Marks: map[topology.ID]graph.Mark{
		topology.QueueID("/", "retry.2x1s"):                                                    graph.Added,
		topology.Binding{VHost: "/", Source: "x", Destination: "work.b", RoutingKey: "b"}.ID(): graph.Removed,
	}})
	const want = `flowchart LR
  n0(["#126; retry<br>delay"])
  n1{{"x<br>topic"}}
  n5["work.b"]
  n1 -->|"#45; b"| n5
  n0 -.->|"up to 1h in steps of 1s"| n5
  n5 -.->|"dead letters"| n0
  style n0 stroke:#9a6700,fill:#fff8c5,color:#1f2328
  linkStyle 0 stroke:#cf222e,stroke-width:2px
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNamesStayTextAndCredentialsStayOut(t *testing.T) {
	const yaml = "queues: [{name: '\"]|<b>#`\\N&lt;'}, {name: q}]\n" +
		"shovels: [{name: s, src_uri: 'amqp://', src_queue: q, dest_uri: 'amqp://joe:hunter2@far/v', dest_queue: r}]"
	for format, want := range map[graph.Format]string{
		graph.Mermaid: `["#34;#92;#34;#93;#124;#60;b#62;#35;#96;#92;#92;N#38;lt#59;#34;"]`,
		graph.DOT:     `label="\"\\\"]|<b>#` + "`" + `\\\\N&amp;lt;\""`,
	} {
		text := draw(t, yaml, graph.Options{Format: format})
		if !strings.Contains(text, want) || !strings.Contains(text, "queue r on far") || strings.Contains(text, "joe") || strings.Contains(text, "hunter2") {
			t.Errorf("want %s and the shovel without credentials in\n%s", want, text)
		}
	}
}
