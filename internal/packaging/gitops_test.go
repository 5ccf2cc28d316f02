package packaging

import (
	"strings"
	"testing"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/warren/warren/internal/brokertest"
)

func TestEnvironmentsDifferOnlyInTheirValues(t *testing.T) {
	t.Parallel()
	r := configRepo(t).withWarren().withBroker(brokertest.Shared(t))
	staging, production := r.ownVHost("staging"), r.ownVHost("production")

	r.run(`for values in values/*.yaml; do
		warren test topology --var-file "$values"
		warren apply topology --var-file "$values" --yes
		warren plan topology --var-file "$values" --exit-code
	done`)

	wantQueue(t, staging, "payment.timeout.5s", "classic")
	wantQueue(t, staging, "order.cancel", "classic")
	wantQueue(t, production, "payment.timeout.10m", "quorum")
	wantQueue(t, production, "order.cancel", "quorum")

	start := time.Now()
	staging.Publish(t, "orders", "order.created", 1)
	got := staging.Await(t, "order.cancel", 1)[0]
	if waited := time.Since(start); waited < 5*time.Second || got.RoutingKey != "order.overdue" {
		t.Errorf("the order came out after %s with the key %q", waited, got.RoutingKey)
	}
}

func TestGitLabJobs(t *testing.T) {
	t.Parallel()
	n := brokertest.Shared(t)
	fork := configRepo(t).withWarren().with("TARGET=staging")
	v := fork.ownVHost("staging")
	n.Request(t, "PUT", v.Path("vhosts"), brokertest.Object{}, nil)
	readOnly := brokertest.Permission{VHost: v.Name, Configure: "^$", Write: "^$", Read: "^$"}
	reader, deployer := fork.withBroker(n.NewUser(t, "management", readOnly)), fork.withBroker(n)
	base := fork.commit()

	reader.run(gitLabScript(t, "review"))
	wantText(t, read(t, reader.path("report.md")), "order.cancel")

	reader.run(gitLabScript(t, ".plan"))
	deployer.run(gitLabScript(t, ".apply"))
	reader.run(gitLabScript(t, "drift"))

	n.Request(t, "DELETE", v.Path("queues", "order.fulfil"), nil, nil)
	if out, code := reader.try(gitLabScript(t, "drift")); code != 2 {
		t.Errorf("drift gave exit code %d, want 2\n%s", code, out)
	}

	fork.edit("values/staging.yaml", "5s", "7s")
	fork.with("CI_MERGE_REQUEST_DIFF_BASE_SHA=" + base).run(gitLabScript(t, "review-fork"))
	wantText(t, read(t, fork.path("report.md")), "payment.timeout.7s")
}

func gitLabScript(t *testing.T, job string) string {
	t.Helper()
	node := readYAML[map[string]yaml.Node](t, source("examples/gitops/.gitlab-ci.yml"))[job]
	var definition struct{ Script []string }
	check(t, node.Decode(&definition))
	if len(definition.Script) == 0 {
		t.Fatalf("the job %s has no script", job)
	}
	return strings.Join(definition.Script, "\n")
}

func wantQueue(t *testing.T, v *brokertest.VHost, name, queueType string) {
	t.Helper()
	var q struct{ Type string }
	v.Node.Request(t, "GET", v.Path("queues", name), nil, &q)
	if q.Type != queueType {
		t.Errorf("queue %s in %s is %s, want %s", name, v.Name, q.Type, queueType)
	}
}
