//go:build cluster

package brokertest_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/brokertest"
)

func TestPrivateNodeKeepsConfigAndDataThroughACrash(t *testing.T) {
	n := brokertest.Start(t, brokertest.Options{Config: "cluster_name = private"})
	v := n.NewVHost(t)
	v.DeclareQueue(t, "q", nil)
	v.Publish(t, "", "q", 3)

	n.Kill(t)
	n.Restart(t)

	v.Await(t, "q", 3)
	var cluster struct{ Name string }
	n.Request(t, "GET", "/api/cluster-name", nil, &cluster)
	if cluster.Name != "private" {
		t.Errorf("the cluster's name is %q", cluster.Name)
	}
}

func TestClusterSurvivesTheLossOfANode(t *testing.T) {
	nodes := brokertest.StartCluster(t, 3)
	v := nodes[0].NewVHost(t)
	v.DeclareQueue(t, "q", amqp.Table{"x-queue-type": "quorum"})
	v.Publish(t, "", "q", 3)

	nodes[1].Kill(t)

	(&brokertest.VHost{Node: nodes[2], Name: v.Name}).Await(t, "q", 3)
}

func TestNodeGoesWhenItsOwnerIsKilled(t *testing.T) {
	owner := exec.CommandContext(t.Context(), "sleep", "600")
	if err := owner.Start(); err != nil {
		t.Fatal(err)
	}
	script := filepath.Join(brokertest.Root(), "scripts", "rabbitmq-node")
	out, err := exec.Command(script, "start", "--owner", strconv.Itoa(owner.Process.Pid)).Output()
	if err != nil {
		t.Fatal(err)
	}
	dir := strings.TrimSpace(string(out))
	n, err := brokertest.Open(dir)
	if err != nil {
		t.Fatal(err)
	}

	_ = owner.Process.Kill()
	_ = owner.Wait()

	brokertest.Eventually(t, "the node's folder to go", func() bool {
		_, err := os.Stat(dir)
		return errors.Is(err, fs.ErrNotExist)
	})
	if n.Do("GET", "/api/whoami", nil, nil) == nil {
		t.Error("the node still answers")
	}
}
