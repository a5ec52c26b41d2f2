package rule

// Service is something that listens on a cluster's hosts.
type Service struct {
	Name    string
	Traffic Traffic
}

// UsualAPI is the port on which most installers serve the Kubernetes API.
var UsualAPI = TCPPort(6443)

// Sensitive lists the services that must never be open by accident, besides those of the access lists.
var Sensitive = []Service{
	{"SSH", TCPPort(22)},
	{"etcd", Traffic{TCP, Ports{2379, 2380}}},
	{"cAdvisor", TCPPort(4194)},
	{"VXLAN", Traffic{UDP, Ports{4789, 4789}}},
	{"port 6443", UsualAPI}, // It is called the API only where the cluster has its API there.
	{"VXLAN", Traffic{UDP, Ports{8472, 8472}}},
	{"the kubelet", TCPPort(10250)},
	{"the read-only kubelet", TCPPort(10255)},
	{"bootstrap etcd", Traffic{TCP, Ports{12379, 12380}}},
}
