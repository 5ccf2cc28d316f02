package reconcile_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/warren/warren/internal/brokertest"
	"github.com/warren/warren/reconcile"
	"github.com/warren/warren/spec"
	"github.com/warren/warren/topology"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// site is a vhost on a real broker, with a Warren pointed at it.
type site struct {
	*brokertest.VHost
	t      *testing.T
	warren *reconcile.Broker
}

func newSite(t *testing.T) *site {
	t.Helper()
	return siteOn(t, brokertest.Shared(t).NewVHost(t))
}

func siteOn(t *testing.T, vhost *brokertest.VHost) *site {
	t.Helper()
	return (&site{VHost: vhost, t: t}).via(reconcile.Connection{URL: vhost.Node.URL, AMQPURL: vhost.Node.AMQPURL})
}

// via returns the same vhost as another connection reaches it.
func (s *site) via(connection reconcile.Connection) *site {
	s.t.Helper()
	warren, err := reconcile.Connect(connection)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(warren.Close)
	return &site{VHost: s.VHost, t: s.t, warren: warren}
}

func (s *site) as(user *brokertest.Node) *site {
	s.t.Helper()
	return s.via(reconcile.Connection{URL: user.URL, AMQPURL: user.AMQPURL})
}

// proxied returns the site as reached through a proxy that records its HTTP requests.
func (s *site) proxied() (*site, *brokertest.HTTPProxy) {
	s.t.Helper()
	proxy := s.Node.NewHTTPProxy(s.t)
	return s.via(reconcile.Connection{URL: proxy.URL, AMQPURL: s.Node.AMQPURL}), proxy
}

// withoutAMQP returns the site as reached by HTTP alone, through a recording proxy.
func (s *site) withoutAMQP() (*site, *brokertest.HTTPProxy) {
	s.t.Helper()
	proxy := s.Node.NewHTTPProxy(s.t)
	closed := brokertest.NewTCPProxy(s.t) // it has no backend
	return s.via(reconcile.Connection{URL: proxy.URL, AMQPURL: "amqp://" + closed.Addr}), proxy
}

func parse(t testing.TB, yaml string) *topology.Spec {
	t.Helper()
	parsed, err := spec.Parse("spec.yaml", []byte(yaml), spec.Options{})
	if err != nil {
		t.Fatalf("spec: %v\n%s", err, yaml)
	}
	return parsed
}

func (s *site) spec(yaml string) *topology.Spec {
	s.t.Helper()
	return parse(s.t, fmt.Sprintf("vhost: %q\n%s", s.Name, yaml))
}

func allow(consents ...string) reconcile.Options {
	var opts reconcile.Options
	for _, consent := range consents {
		opts.Allow = append(opts.Allow, topology.ParseConsent(consent))
	}
	return opts
}

func applyOptions(consents ...string) reconcile.ApplyOptions {
	return reconcile.ApplyOptions{Options: allow(consents...), Settle: 200 * time.Millisecond}
}

func (s *site) plan(yaml string, consents ...string) *reconcile.Plan {
	s.t.Helper()
	plan, err := s.warren.Plan(s.t.Context(), s.spec(yaml), allow(consents...))
	if err != nil {
		s.t.Fatalf("plan: %v", err)
	}
	return plan
}

func (s *site) try(yaml string, consents ...string) (*reconcile.Result, error) {
	s.t.Helper()
	return s.warren.Apply(s.t.Context(), s.spec(yaml), applyOptions(consents...))
}

// apply applies the spec and demands that the next plan is empty.
func (s *site) apply(yaml string, consents ...string) *reconcile.Result {
	s.t.Helper()
	result, err := s.try(yaml, consents...)
	if err != nil {
		s.t.Fatalf("apply: %v\n%s", err, yaml)
	}
	s.converged(yaml)
	return result
}

func (s *site) converged(yaml string) {
	s.t.Helper()
	if plan := s.plan(yaml); len(plan.Changes) > 0 {
		s.t.Fatalf("the next plan is not empty: %q\n%s", changeLines(plan), yaml)
	}
}

// refused demands that findings stop the apply before its first write, and returns them.
func (s *site) refused(yaml string, consents ...string) topology.Findings {
	s.t.Helper()
	result, err := s.try(yaml, consents...)
	findings := findingsOf(s.t, err)
	if touched := result.Count(reconcile.Done) + result.Count(reconcile.Failed); touched > 0 {
		s.t.Fatalf("%d changes were made or tried before: %v", touched, err)
	}
	return findings
}

func findingsOf(t *testing.T, err error) topology.Findings {
	t.Helper()
	findings, ok := errors.AsType[topology.Findings](err)
	if !ok {
		t.Fatalf("want findings, got error %v", err)
	}
	return findings
}

func (s *site) has(collection, name string) bool {
	s.t.Helper()
	return s.Node.Exists(s.t, s.Path(collection, name))
}

func changeLines(plan *reconcile.Plan) []string {
	var lines []string
	for _, c := range plan.Changes {
		line := fmt.Sprintf("%s %s", c.Action, c.ID)
		if c.Blocked {
			line += " (blocked)"
		}
		if c.Pending {
			line += " (pending)"
		}
		lines = append(lines, line)
	}
	return lines
}

func wantChanges(t *testing.T, plan *reconcile.Plan, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, changeLines(plan), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("changes (-want +got):\n%s%v", diff, plan.Findings.Err())
	}
}

// wantStops compares the findings that stop a run, each as the consent that would accept it.
func wantStops(t *testing.T, findings topology.Findings, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings.Stopping() {
		got = append(got, f.Consent().String())
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Compact(slices.Sorted(slices.Values(got))), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("findings (-want +got):\n%s%v", diff, findings.Err())
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %q", part, text)
		}
	}
}

// sideBySide runs tests that mostly wait all at once, which -parallel would not let them.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	t.Helper()
	t.Parallel()
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

// managementURL gives the examples the test broker.
func managementURL() string {
	node, err := brokertest.SharedNode()
	if err != nil {
		panic(err)
	}
	return node.URL
}
