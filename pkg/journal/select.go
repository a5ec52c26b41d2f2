package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// retryWithin bounds how long after a failed run a retry also reverses that run's other clusters. A scheduled job may
// fail on one cluster for weeks, while it does unrelated work on the others.
const retryWithin = 24 * time.Hour

// Choice says what to undo. The zero value is all of the caller's own last sync.
type Choice struct {
	RunID, Name, Namespace string
}

// Errors of Select.
var (
	ErrNoRun     = errors.New("is on record")
	ErrAmbiguous = errors.New("may mean")
)

// Selection is what there is to undo.
type Selection struct {
	// Runs holds the chosen run, and after it the failed runs that it finished.
	Runs []*Run
	// Reversals is empty if everything has been undone already.
	Reversals []*Reversal
	// Warning says that the shared record was down, and only the caller's own copies were read.
	Warning error
}

func (c Choice) takes(e *Entry) bool {
	return (c.Name == "" || e.Name == c.Name) && (c.Namespace == "" || cmp.Or(e.Namespace, "default") == c.Namespace)
}

func (c Choice) means(run *Run) bool {
	if c.RunID != "" {
		return run.ID == c.RunID
	}
	return run.Own && run.Command != Undo &&
		slices.ContainsFunc(run.Clusters, func(e *Entry) bool { return c.takes(e) && len(e.Targets) > 0 })
}

// Select finds what to undo. A run that cannot be read may be the one wanted, so it is an error, unless the run is named.
func Select(ctx context.Context, store Store, choice Choice) (*Selection, error) {
	s := selector{Choice: choice, undone: map[undoneEntry]bool{}, chains: map[Key][]link{}, open: map[Key]bool{}}
	for run, err := range store.Runs(ctx, time.Time{}) {
		switch {
		case errors.Is(err, ErrDown):
			s.Warning = err
		case err != nil && choice.RunID == "" && s.Runs == nil:
			return nil, err
		case err != nil:
			s.unreadable = err
		default:
			s.visit(run)
		}
		if s.Runs != nil && len(s.open) == 0 && !s.mayBeAmbiguous() {
			break
		}
	}
	if s.Runs == nil {
		return nil, errors.Join(choice.missing(store), s.unreadable, s.Warning)
	}
	return s.finish()
}

func (c Choice) missing(store Store) error {
	what := "sync"
	if c.RunID != "" {
		what = "run " + c.RunID
	} else if c.Name != "" {
		what += " of " + c.Name
	}
	if c.RunID == "" && c.Namespace != "" {
		what += " in namespace " + c.Namespace
	}
	if _, shared := store.(*Shared); shared && c.RunID == "" {
		what += " made by you"
	}
	return fmt.Errorf("no %s %w in %s", what, ErrNoRun, store)
}

type undoneEntry struct {
	run     string
	cluster Key
}

// link is an entry, with its run.
type link struct {
	run   *Run
	entry *Entry
}

// selector walks the record from the newest run back.
type selector struct {
	Choice
	Selection
	unreadable error

	undone map[undoneEntry]bool
	// namespaces holds those in which the caller has synced a cluster of the name.
	namespaces []string
	// newer holds the runs after a named one, among which its retry may be.
	newer []*Run
	// chains holds the entries to reverse, newest first. open holds the clusters whose chain may go further back.
	chains map[Key][]link
	open   map[Key]bool
}

// mayBeAmbiguous reports whether an older run may have a cluster of the same name in another namespace.
func (s *selector) mayBeAmbiguous() bool {
	return s.RunID == "" && s.Namespace == "" && s.namespaces != nil
}

func (s *selector) visit(run *Run) {
	for _, e := range run.Clusters {
		if e.Name == s.Name && e.Namespace != "" && s.takes(e) && s.means(run) {
			s.namespaces = append(s.namespaces, e.Namespace)
		}
		for _, id := range e.Undoes {
			s.undone[undoneEntry{id, e.Key()}] = s.undone[undoneEntry{id, e.Key()}] || e.Complete
		}
	}
	switch {
	case s.Runs != nil:
		s.extend(run)
	case s.means(run):
		s.begin(run)
	case s.RunID != "":
		s.newer = append(s.newer, run)
	}
}

// retries reports whether an entry carries on where an earlier one of the same cluster stopped.
func retries(later, earlier *Entry) bool {
	return !earlier.Complete && earlier.SpecDigest != "" && earlier.SpecDigest == later.SpecDigest
}

// begin starts the chains with the chosen run, and with its retries if it is the one that failed.
func (s *selector) begin(run *Run) {
	s.Runs = []*Run{run}
	for _, e := range run.Clusters {
		if !s.takes(e) {
			continue
		}
		chain := []link{{run, e}}
		for _, newer := range slices.Backward(s.newer) {
			later := newer.Entry(e.Key())
			if later == nil {
				continue
			}
			if !retries(later, chain[0].entry) {
				break
			}
			chain = slices.Insert(chain, 0, link{newer, later})
			s.include(newer)
		}
		s.chains[e.Key()] = chain
		if e.SpecDigest != "" {
			s.open[e.Key()] = true
		}
	}
}

func (s *selector) include(run *Run) {
	if !slices.Contains(s.Runs, run) {
		s.Runs = append(s.Runs, run)
	}
}

// extend adds an older run to the chains that it belongs to.
func (s *selector) extend(run *Run) {
	finished := false
	for _, e := range run.Clusters {
		if !s.open[e.Key()] {
			continue
		}
		chain := s.chains[e.Key()]
		if !retries(chain[len(chain)-1].entry, e) {
			delete(s.open, e.Key())
			continue
		}
		s.chains[e.Key()] = append(chain, link{run, e})
		s.include(run)
		finished = finished || chain[0].entry.Complete
	}
	if !finished || s.Runs[0].Time.Sub(run.Time) > retryWithin {
		return
	}
	for _, e := range run.Clusters {
		if s.takes(e) && s.chains[e.Key()] == nil {
			s.chains[e.Key()] = []link{{run, e}}
		}
	}
}

func (s *selector) finish() (*Selection, error) {
	names := map[string]bool{}
	for _, namespace := range s.namespaces {
		names[namespace+"/"+s.Name] = true
	}
	for key, chain := range s.chains {
		names[cmp.Or(chain[0].entry.Namespace, "default")+"/"+chain[0].entry.Name] = true
		// Reversing twice could remove what someone has put back on purpose.
		chain = slices.DeleteFunc(chain, func(l link) bool { return l.entry.Undone || s.undone[undoneEntry{l.run.ID, key}] })
		if reversal := newReversal(chain); reversal != nil {
			s.Reversals = append(s.Reversals, reversal)
		}
	}
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("run %s changed no cluster named %q", s.Runs[0].ID, strings.TrimPrefix(s.Namespace+"/"+s.Name, "/"))
	case s.Name != "" && len(names) > 1:
		return nil, fmt.Errorf("%s %w %s", s.Name, ErrAmbiguous, strings.Join(slices.Sorted(maps.Keys(names)), " or "))
	}
	slices.SortFunc(s.Reversals, func(a, b *Reversal) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Identity.ID, b.Identity.ID))
	})
	return &s.Selection, nil
}
