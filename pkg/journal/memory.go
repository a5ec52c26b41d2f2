package journal

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"sync"
	"time"
)

// Memory is a store that lasts as long as the process, for a simulated cloud. The zero value is empty.
type Memory struct {
	mu sync.Mutex
	// saved holds each run as it would be stored, by ID.
	saved map[string][]byte
}

func (*Memory) String() string { return "memory" }

// Save implements Store.
func (m *Memory) Save(_ context.Context, run *Run) (Receipt, error) {
	data, err := encode(run)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.saved == nil {
		m.saved = map[string][]byte{}
	}
	m.saved[run.ID] = data
	return Receipt{Location: m.String()}, err
}

func (m *Memory) read() ([]*Run, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []*Run
	for _, data := range m.saved {
		runs, err := decode(bytes.NewReader(data), m.String())
		if err != nil {
			return nil, err
		}
		all = append(all, runs...)
	}
	slices.SortFunc(all, newestFirst)
	return all, nil
}

// Runs implements Store.
func (m *Memory) Runs(_ context.Context, since time.Time) iter.Seq2[*Run, error] {
	return ownRuns(m.read, since)
}

// Last implements Store.
func (m *Memory) Last(_ context.Context, cluster Key) (*Run, error) { return lastOf(m.read, cluster) }
