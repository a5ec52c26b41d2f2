package watch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"secgroups.dev/kubectl-secgroups/pkg/engine"
	"secgroups.dev/kubectl-secgroups/pkg/finding"
	"secgroups.dev/kubectl-secgroups/pkg/plan"
	"secgroups.dev/kubectl-secgroups/pkg/rule"
	"secgroups.dev/kubectl-secgroups/pkg/source"
	"secgroups.dev/kubectl-secgroups/pkg/spec"
)

// key tells clusters apart. An object that is deleted and made again is another.
type key struct {
	spec.Ref
	uid string
}

func keyOf(c *spec.Cluster) key { return key{c.Ref(), string(c.Object.Metadata.UID)} }

// cluster is what the watcher knows of one spec.
type cluster struct {
	key
	// shownAs is the name of its Firewall and in its metrics. It differs from its own only if another has that too.
	shownAs string
	reading spec.Reading
	// version changes with every edit.
	version string
	// unsettled means that the spec has been seen like this only once, and unread why it could not be seen at all.
	unsettled bool
	unread    error
	// missing means that the latest read did not have the spec.
	missing bool
	// lastGood is the latest spec that a pass has found no fault in. It shows where the cluster's grants are.
	lastGood spec.Reading
	// onLastGood means that the latest pass could read the cluster by that spec.
	onLastGood bool

	due bool
	// failures counts the passes in a row that failed, and notBefore is when the interval may try again.
	failures  int
	notBefore time.Time
	// grantEnds is when the first grant does, if there is one.
	grantEnds time.Time
	passBegan time.Time
	// targets is nil until a pass has shown what the cluster writes.
	targets []rule.Ref

	// matched is the version that the firewall was last seen to match.
	matched string
	// made holds when each change has been made for this version, of late.
	made      map[plan.Identity][]time.Time
	lastState string
	// replaced holds the lists that may hold a typo, and have been warned of.
	replaced []plan.List
	findings map[finding.Finding]bool
}

func (c *cluster) usable() bool { return !c.unsettled && c.unread == nil }

func versionOf(r spec.Reading) string {
	version := string(r.Cluster.Object.Metadata.Generation) + " " + r.Cluster.Digest()
	if r.Err != nil {
		version += r.Err.Error()
	}
	return version
}

// update takes in the specs, and reports whether some of them have to be read once more.
func (w *Watcher) update(u source.Update) (again bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.wakeUp()

	errSource := cmp.Or(u.Err, source.BrokenFiles(u.Readings))
	for _, kind := range slices.Sorted(maps.Keys(u.Unread)) {
		errSource = cmp.Or(errSource, u.Unread[kind])
	}
	w.problem("source", errSource)
	if u.Err != nil {
		u.Readings = nil // They may be out of date.
	}

	w.takeReadings(u)
	waiting := 0
	for _, c := range w.clusters {
		if c.unsettled && c.unread == nil {
			waiting++
		}
		// The slack keeps a wait of one interval from missing the next tick.
		c.due = c.due || u.Periodic && time.Until(c.notBefore) < w.Interval/2
	}
	if waiting > 0 {
		w.Log.Info("waiting for a second read, in case a spec is half written", "clusters", waiting)
	}
	return waiting > 0
}

func (w *Watcher) takeReadings(u source.Update) {
	count := map[key]int{}
	for _, r := range u.Readings {
		count[keyOf(r.Cluster)]++
	}
	for _, c := range w.clusters {
		if count[c.key] > 0 {
			continue
		}
		if err := u.Broken[c.Location]; err != nil { // It is a mistake in the spec like any other, so grants still end.
			w.take(c, spec.Reading{Cluster: c.reading.Cluster, Err: err}, u)
			continue
		}
		switch err := whyMissing(u, c); {
		case err != nil:
			w.setUnread(c, err)
		case u.Polled && !c.missing: // The file may be half written.
			c.missing, c.unsettled = true, true
		default:
			w.drop(c)
		}
	}

	for _, r := range u.Readings {
		if r.Cluster.Object.Kind == "" { // It is a broken file.
			continue
		}
		k := keyOf(r.Cluster)
		if w.clusters[k] == nil {
			w.add(&cluster{key: k, reading: r}, r)
		}
		if count[k] > 1 {
			w.setUnread(w.clusters[k], fmt.Errorf("%s has the cluster twice; keep one", k.Location))
		} else {
			w.take(w.clusters[k], r, u)
		}
	}
}

// whyMissing returns the fault that keeps a cluster out of an update, or nil if it has been taken away.
func whyMissing(u source.Update, c *cluster) error {
	object := c.reading.Cluster.Object
	if err := cmp.Or(u.Err, u.Unread[object.Kind]); err != nil {
		return err
	}
	return source.CheckNotEmptied(object)
}

func (w *Watcher) add(c *cluster, r spec.Reading) {
	c.shownAs = c.Name
	for n := 1; w.nameTaken(c); n++ {
		c.shownAs = fmt.Sprintf("%s-%s-%d", c.Name, strings.ToLower(r.Cluster.Object.Kind), n)
	}
	w.clusters[c.key] = c
	w.Metrics.add(c)
}

func (w *Watcher) nameTaken(c *cluster) bool {
	for _, other := range w.clusters {
		if other.shownAs == c.shownAs && other.Namespace == c.Namespace {
			return true
		}
	}
	return false
}

// take stores a reading. A file may be half written, so a change in one takes effect when two reads agree.
func (w *Watcher) take(c *cluster, r spec.Reading, u source.Update) {
	version := versionOf(r)
	edited := version != c.version
	c.due = c.due || edited || !c.usable()
	c.reading, c.version = r, version
	c.unsettled, c.missing = edited && u.Polled, false
	if edited {
		c.failures, c.notBefore, c.made = 0, time.Time{}, nil
		w.Firewalls.showEdit(c)
	}

	if err := u.Unread[r.Cluster.Object.Kind]; err != nil {
		w.setUnread(c, err)
	} else {
		c.unread = nil
	}
}

// setUnread leaves a cluster alone until its spec can be read again.
func (w *Watcher) setUnread(c *cluster, err error) {
	if c.unread == nil {
		w.tell(c, engine.Proposal{State: engine.Failed, Failure: &engine.Failure{Reason: sourceFailed, Err: err}})
	}
	c.unread = err
}

// sourceFailed is the reason for a spec that could not be read at all.
const sourceFailed engine.Reason = "source-failed"

// drop forgets a cluster. Its firewall stays as it is.
func (w *Watcher) drop(c *cluster) {
	delete(w.clusters, c.key)
	w.Log.Warn("no longer watched", "cluster", c.Name, "namespace", c.Namespace)
	w.Metrics.drop(c)
	w.Firewalls.drop(c)
}
