package spec_test

import (
	"errors"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/warren/warren/spec"
	"github.com/warren/warren/topology"
)

var update = flag.Bool("update", false, "rewrite the expected output under testdata")

const mistakesFile = "../testdata/spec/mistakes.txtar"

var mistakeOptions = spec.Options{Vars: map[string]string{"SET": "1", "EMPTY": "", "LONG": strings.Repeat("é", 128)}}

func readMistakes(tb testing.TB) *txtar.Archive {
	tb.Helper()
	archive, err := txtar.ParseFile(mistakesFile)
	if err != nil {
		tb.Fatal(err)
	}
	return archive
}

func TestMistakesAreReportedWithTheirPlace(t *testing.T) {
	archive := readMistakes(t)
	for i := 0; i < len(archive.Files); i += 2 {
		input, want := archive.Files[i], &archive.Files[i+1]
		t.Run(input.Name, func(t *testing.T) {
			_, err := spec.Parse("f", input.Data, mistakeOptions)
			findings, ok := errors.AsType[topology.Findings](err)
			if !ok {
				t.Fatalf("got %v, want findings", err)
			}
			for _, f := range findings {
				if f.Position.Line == 0 || f.Position.Column == 0 {
					t.Errorf("no position: %s", f)
				}
				if strings.Contains(f.String()+f.Object.String(), "hunter2") {
					t.Errorf("shows a secret: %s", f)
				}
			}
			got := err.Error() + "\n"
			if *update {
				want.Data = []byte(got)
			}
			if diff := cmp.Diff(string(want.Data), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
	if *update {
		if err := os.WriteFile(mistakesFile, txtar.Format(archive), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
