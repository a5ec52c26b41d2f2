package aws

import "sync"

// memory holds what earlier reads have found. It is safe for concurrent use, and its zero value is empty.
type memory[T any] struct{ byKey sync.Map }

func (m *memory[T]) get(key string) (T, bool) {
	stored, _ := m.byKey.Load(key)
	value, ok := stored.(T)
	return value, ok
}

func (m *memory[T]) set(key string, value T) { m.byKey.Store(key, value) }

func (m *memory[T]) clear() { m.byKey.Clear() }
