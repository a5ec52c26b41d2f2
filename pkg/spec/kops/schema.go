package kops

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"slices"
	"strings"

	"secgroups.dev/kubectl-secgroups/pkg/document"
)

// clusterSpec holds the fields that we read, from both API versions.
type clusterSpec struct {
	SSHAccess      []document.Text `json:"sshAccess"`
	NodePortAccess []document.Text `json:"nodePortAccess"`
	APIAccessV2    []document.Text `json:"kubernetesApiAccess"`
	// APIAccessTypo is how kOps's own messages spell the field, although kOps drops it.
	APIAccessTypo []document.Text `json:"kubernetesAPIAccess"`
	API           struct {
		Access       []document.Text  `json:"access"`
		DNS          *struct{}        `json:"dns"`
		LoadBalancer *apiLoadBalancer `json:"loadBalancer"`
		PublicName   string           `json:"publicName"`
	} `json:"api"`
	MasterPublicName string `json:"masterPublicName"`

	CloudProvider provider                 `json:"cloudProvider"`
	CloudConfig   cloudSettings            `json:"cloudConfig"`
	CloudLabels   map[string]document.Text `json:"cloudLabels"`
	KubeAPIServer struct {
		ServiceNodePortRange document.Text `json:"serviceNodePortRange"`
	} `json:"kubeAPIServer"`

	// v1alpha2 has the network's fields in the spec itself.
	networking
	Networking networking `json:"networking"`
}

type apiLoadBalancer struct {
	Class                 string   `json:"class"`
	Type                  string   `json:"type"`
	ForInternalV2         bool     `json:"useForInternalApi"`
	ForInternalV3         bool     `json:"useForInternalAPI"`
	AdditionalGroups      []string `json:"additionalSecurityGroups"`
	SecurityGroupOverride string   `json:"securityGroupOverride"`
	SSLCertificate        string   `json:"sslCertificate"`
}

type networking struct {
	CIDR      document.Text `json:"networkCIDR"`
	MoreCIDRs []string      `json:"additionalNetworkCIDRs"`
	ID        document.Text `json:"networkID"`
	Subnets   []subnet      `json:"subnets"`
	Topology  struct {
		DNS     dnsType `json:"dns"`
		Bastion struct {
			LoadBalancer struct {
				Type             string   `json:"type"`
				AdditionalGroups []string `json:"additionalSecurityGroups"`
			} `json:"loadBalancer"`
		} `json:"bastion"`
	} `json:"topology"`
}

// dnsType is a name in v1alpha3, and in v1alpha2 a block that holds the name.
type dnsType string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (d *dnsType) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var block struct {
		Type string `json:"type"`
	}
	var err error
	if dec.PeekKind() == '{' {
		err = json.UnmarshalDecode(dec, &block)
	} else {
		err = json.UnmarshalDecode(dec, &block.Type)
	}
	*d = dnsType(block.Type)
	return err
}

type subnet struct {
	Name document.Text `json:"name"`
	CIDR document.Text `json:"cidr"`
	Type string        `json:"type"`
	Zone document.Text `json:"zone"`
}

type cloudSettings struct {
	OpenStack struct {
		LoadBalancer *struct {
			Provider   string `json:"provider"`
			UseOctavia bool   `json:"useOctavia"`
		} `json:"loadbalancer"`
		InsecureSkipVerify bool `json:"insecureSkipVerify"`
	} `json:"openstack"`
	Azure struct {
		SubscriptionV2 document.Text `json:"subscriptionId"`
		SubscriptionV3 document.Text `json:"subscriptionID"`
		ResourceGroup  document.Text `json:"resourceGroupName"`
	} `json:"azure"`
}

// provider is a name in v1alpha2, and in v1alpha3 a block with the name as its key.
type provider struct {
	name     string
	settings cloudSettings
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (p *provider) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '{' {
		return json.UnmarshalDecode(dec, &p.name)
	}
	value, err := dec.ReadValue()
	if err != nil {
		return err
	}
	var blocks map[string]jsontext.Value
	if err := json.Unmarshal(value, &blocks); err != nil {
		return err
	}
	p.name = strings.Join(slices.Sorted(maps.Keys(blocks)), " and ")
	return json.Unmarshal(value, &p.settings)
}

type instanceGroupSpec struct {
	Role                  string          `json:"role"`
	Subnets               []document.Text `json:"subnets"`
	SecurityGroupOverride string          `json:"securityGroupOverride"`
	// AdditionalGroups holds IDs on AWS, and names on OpenStack.
	AdditionalGroups []string `json:"additionalSecurityGroups"`
}

// view is a spec with the differences between the API versions resolved.
type view struct {
	*clusterSpec
	network     networking
	networkPath string
	settings    cloudSettings
	publicName  string
}

func decode(o *document.Object) (view, error) {
	s := &clusterSpec{}
	if err := o.DecodeSpec(s); err != nil {
		return view{}, err
	}
	v := view{s, s.networking, "spec", s.CloudConfig, s.MasterPublicName}
	if o.Version() == v1alpha3 {
		v = view{s, s.Networking, "spec.networking", s.CloudProvider.settings, s.API.PublicName}
	}
	v.publicName = cmp.Or(v.publicName, "api."+o.Name())
	return v, nil
}

// NeedsCompleted reports whether the cluster leaves out ranges that kOps fills in, and that tell kOps's own rules from
// stale ones. A state store has them in cluster-completed.spec.
func NeedsCompleted(o *document.Object) bool {
	v, err := decode(o)
	return err == nil && (v.network.CIDR == "" || slices.ContainsFunc(v.network.Subnets, func(s subnet) bool { return s.CIDR == "" }))
}

// complete fills in the ranges that the spec leaves out.
func (v *view) complete(completed *document.Object) error {
	full, err := decode(completed)
	if err != nil {
		return err
	}
	v.network.CIDR = cmp.Or(v.network.CIDR, full.network.CIDR)
	for i, s := range v.network.Subnets {
		for _, filled := range full.network.Subnets {
			if s.Name == filled.Name {
				v.network.Subnets[i].CIDR = cmp.Or(s.CIDR, filled.CIDR)
			}
		}
	}
	return nil
}
