package capz

import (
	"cmp"

	"secgroups.dev/kubectl-secgroups/pkg/document"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
	"secgroups.dev/kubectl-secgroups/pkg/spec/clusterapi"
)

type clusterSpec struct {
	SubscriptionID       document.Text `json:"subscriptionID"`
	AzureEnvironment     string        `json:"azureEnvironment"`
	ResourceGroup        document.Text `json:"resourceGroup"`
	ControlPlaneEnabled  *bool         `json:"controlPlaneEnabled"`
	ControlPlaneEndpoint struct {
		Port int `json:"port"`
	} `json:"controlPlaneEndpoint"`
	NetworkSpec struct {
		Vnet struct {
			ID            string                   `json:"id"`
			Name          document.Text            `json:"name"`
			Ranges        []string                 `json:"cidrBlocks"`
			ResourceGroup document.Text            `json:"resourceGroup"`
			Tags          map[string]document.Text `json:"tags"`
		} `json:"vnet"`
		Subnets     []subnet `json:"subnets"`
		APIServerLB struct {
			Type string `json:"type"`
		} `json:"apiServerLB"`
		NodeOutboundLB *named `json:"nodeOutboundLB"`
	} `json:"networkSpec"`
}

type named struct {
	Name document.Text `json:"name"`
}

type subnet struct {
	Ranges        []string `json:"cidrBlocks"`
	Gateway       named    `json:"natGateway"`
	Role          string   `json:"role"`
	SecurityGroup struct {
		Name          document.Text  `json:"name"`
		SecurityRules []securityRule `json:"securityRules"`
	} `json:"securityGroup"`
}

type securityRule struct {
	Name             document.Text   `json:"name"`
	Description      document.Text   `json:"description"`
	Protocol         document.Text   `json:"protocol"`
	Direction        string          `json:"direction"`
	Priority         int             `json:"priority"`
	Action           string          `json:"action"`
	Source           document.Text   `json:"source"`
	Sources          []document.Text `json:"sources"`
	SourcePorts      document.Text   `json:"sourcePorts"`
	Destination      document.Text   `json:"destination"`
	DestinationPorts document.Text   `json:"destinationPorts"`
}

// decode returns the cluster's spec and its path, which in a template lies deeper.
func decode(o *document.Object) (s clusterSpec, path string, err error) {
	s, err = clusterapi.DecodeSpec[clusterSpec](o)
	path = clusterapi.SpecPath(o)
	err = cmp.Or(err, spec.CheckTop(o), spec.CheckSpelling(o, path, "networkSpec", "subscriptionID", "resourceGroup"),
		spec.CheckSpelling(o, path+".networkSpec", "subnets", "vnet"))
	for i, subnet := range s.NetworkSpec.Subnets {
		at := document.Index(path+".networkSpec.subnets", i)
		err = cmp.Or(err, spec.CheckSpelling(o, at, "securityGroup", "securityRules", "role"),
			spec.CheckKeys(o, at+".securityGroup", "name", "id", "tags", "securityRules"))
		if err == nil && o.Has(at+".securityRules") {
			err = o.Errorf(at+".securityRules", "belongs under securityGroup; indent it")
		}
		for j := range subnet.SecurityGroup.SecurityRules {
			err = cmp.Or(err, spec.CheckKeys(o, document.Index(at+".securityGroup.securityRules", j), "name", "description", "protocol",
				"direction", "priority", "action", "source", "sources", "sourcePorts", "destination", "destinationPorts"))
		}
	}
	return s, path, err
}
