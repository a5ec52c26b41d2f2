package spec

// Earlier holds specs as they were before an edit, by kind and name.
type Earlier map[[2]string][]*Cluster

// NewEarlier indexes the specs that could be read.
func NewEarlier(readings []Reading) Earlier {
	earlier := Earlier{}
	for _, r := range readings {
		if r.Err == nil {
			key := [2]string{r.Cluster.Object.Kind, r.Cluster.Name}
			earlier[key] = append(earlier[key], r.Cluster)
		}
	}
	return earlier
}

// Of returns a cluster's earlier spec, or nil. A spec with no namespace may be of any.
func (e Earlier) Of(c *Cluster) *Cluster {
	var found *Cluster
	for _, old := range e[[2]string{c.Object.Kind, c.Name}] {
		then, now := old.Object.Namespace(), c.Object.Namespace()
		if then == now || found == nil && (then == "" || now == "") {
			found = old
		}
	}
	return found
}
