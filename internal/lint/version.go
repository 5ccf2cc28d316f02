package lint

import (
	"fmt"
	"strings"

	"github.com/warren/warren/topology"
)

// removed reports a feature that went in a 4.x release: as an error from that release on, not at all on 3.x, and
// otherwise as a warning.
func (l *linter) removed(minor int, at place, message, fix string) {
	if !l.version.Before(4, 0) {
		l.report(errorIf(l.version.AtLeast(4, minor)), at, message, fix)
	}
}

func mirroring(l *linter) {
	for _, p := range l.policies {
		for _, key := range p.Definition.Keys() {
			if strings.HasPrefix(key, "ha-") {
				l.removed(0, place{p.ID(), "definition." + key},
					fmt.Sprintf("%s mirrors classic queues, which RabbitMQ refuses from 4.0", p.ID()),
					"remove the ha- keys, and make the queues that need replicas quorum queues")
			}
		}
	}
}

func transientQueue(l *linter) {
	for _, q := range l.queues {
		if !q.Queue.Durable {
			l.removed(3, place{q.id(), "durable"},
				fmt.Sprintf("%s is not durable, which RabbitMQ refuses by default from 4.3", q.id()),
				"make it durable, with expires if it should go when unused")
		}
	}
}

func delayedMessagePlugin(l *linter) {
	for _, e := range l.exchanges {
		if e.Type == topology.DelayedMessage {
			l.removed(3, place{e.ID(), "type"},
				fmt.Sprintf("%s needs the delayed-message plugin, which is unmaintained and does not run on RabbitMQ 4.3", e.ID()),
				"declare a delay with up_to, which gives any delay without a plugin")
		}
	}
}

func removedSetting(l *linter) {
	if !l.version.AtLeast(4, 3) {
		return
	}
	check := func(id topology.ID, settings topology.Table, field func(string) string) {
		for _, key := range settings.Keys() {
			setting := policyKey(key)
			oldStore := setting == "queue-version" && settings[key] == topology.Int(1)
			if oldStore || setting == "queue-mode" || setting == "queue-master-locator" {
				l.report(errorIf(oldStore), place{id, field(key)},
					fmt.Sprintf("%s sets %s to %s, which RabbitMQ 4.3 no longer supports", id, key, settings[key]),
					"remove it; queue-leader-locator takes the place of queue-master-locator")
			}
		}
	}
	for _, q := range l.queues {
		check(q.id(), q.Queue.Arguments, topology.ArgumentField)
	}
	for _, p := range l.policies {
		check(p.ID(), p.Definition, func(key string) string { return "definition." + key })
	}
}
