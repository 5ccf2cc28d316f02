package planfile

import (
	"fmt"
	"strings"

	"github.com/warren/warren/internal/report"
	"github.com/warren/warren/reconcile"
	"github.com/warren/warren/spec"
	"github.com/warren/warren/topology"
)

// Consents returns those that the plan was made with.
func (p *Plan) Consents() []topology.Consent {
	var consents []topology.Consent
	for _, text := range p.inputs.Consents {
		consents = append(consents, topology.ParseConsent(text))
	}
	return consents
}

// Spec returns the saved spec, with its secrets from the variables.
func (p *Plan) Spec(opts spec.Options) (*topology.Spec, error) {
	s, err := spec.Parse(p.path+"#spec", []byte(p.inputs.Spec), opts)
	if err != nil && len(p.inputs.Variables) > 0 {
		return nil, fmt.Errorf("%s holds no secrets: name the spec's PATH too, or set %s with --var, --var-file or WARREN_VAR_\n%s",
			p.path, strings.Join(p.inputs.Variables, ", "), err.Error())
	}
	return s, err
}

// CheckSpec fails unless the spec is the saved one, apart from its secrets, its tests and its layout.
func (p *Plan) CheckSpec(s *topology.Spec) error {
	text, _, err := specText(s)
	if err == nil && text != p.inputs.Spec {
		return fmt.Errorf("the spec or its variables have changed since %s was saved: plan again", p.path)
	}
	return err
}

// CheckCluster fails unless the plan was made for this broker.
func (p *Plan) CheckCluster(broker topology.Broker) error {
	if broker.ClusterName != p.cluster {
		return fmt.Errorf("%s was planned for the cluster %s, but this is %s: check the URL",
			p.path, topology.Quote(p.cluster), topology.Quote(broker.ClusterName))
	}
	return nil
}

// Check fails unless a fresh plan is for the same cluster, and each of its changes is a saved one.
func (p *Plan) Check(fresh *reconcile.Plan) error {
	const mostNamed = 20
	if err := p.CheckCluster(fresh.Broker); err != nil {
		return err
	}
	var unplanned []string
	for _, c := range fresh.Changes {
		if saved, planned := p.changes[c.ID]; !planned {
			unplanned = append(unplanned, fmt.Sprintf("%s %s", c.Action, report.Locate(c.ID)))
		} else if saved != c.Fingerprint() {
			unplanned = append(unplanned, fmt.Sprintf("%s %s, but not as it was planned", c.Action, report.Locate(c.ID)))
		}
	}
	if len(unplanned) == 0 {
		return nil
	}
	count := report.Count(len(unplanned), "change")
	if len(unplanned) > mostNamed {
		unplanned = append(unplanned[:mostNamed], "...")
	}
	return fmt.Errorf("the broker has changed since %s was saved: plan again. It now needs %s that the file does not have:\n  %s",
		p.path, count, strings.Join(unplanned, "\n  "))
}
