package harness

import (
	"context"

	"github.com/ratelimit/ratelimit/core/backend"
)

// BrokenStore returns a store whose every decision fails with err. Its other methods are those of store.
func BrokenStore(store backend.Store, err error) backend.Store { return &brokenStore{store, err} }

type brokenStore struct {
	backend.Store
	err error
}

func (s *brokenStore) Apply(context.Context, backend.Op, []backend.Check) error { return s.err }
