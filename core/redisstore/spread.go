package redisstore

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A share is the checks of one operation that are in one place.
type share struct {
	at      place
	checks  []backend.Check
	names   []string
	indexes []int
}

// rank orders the shares of a Take. A turn in a queue cannot always be given back, so it is the last
// thing asked for that can refuse.
func (sh *share) rank() int {
	switch {
	case !slices.ContainsFunc(sh.checks, enforcing):
		return 2
	case slices.ContainsFunc(sh.checks, func(c backend.Check) bool { return c.MayQueue && enforcing(c) }):
		return 1
	}
	return 0
}

func enforcing(c backend.Check) bool { return c.Trial == 0 }

func refusing(c backend.Check) bool { return enforcing(c) && !c.Allowed }

func (s *Store) share(op backend.Op, checks []backend.Check, names []string) (shares []*share) {
	for i := range checks {
		at := s.placeOf(op, &checks[i], names[i])
		n := slices.IndexFunc(shares, func(sh *share) bool { return sh.at == at })
		if n < 0 {
			n, shares = len(shares), append(shares, &share{at: at})
		}
		sh := shares[n]
		sh.checks, sh.names, sh.indexes = append(sh.checks, checks[i]), append(sh.names, names[i]), append(sh.indexes, i)
	}
	slices.SortStableFunc(shares, func(a, b *share) int { return cmp.Compare(a.rank(), b.rank()) })
	return shares
}

// spread does op on checks that no one script can reach, a place at a time. A Take charges each place
// until one refuses, only asks the rest, and then refunds what it charged.
func (s *Store) spread(op backend.Op, checks []backend.Check, names []string, try attempt) error {
	try.late = true
	var refunds []backend.Check
	var refundNames []string
	var errs error
	asking := op
	for _, sh := range s.share(op, checks, names) {
		err := s.perform(asking, sh.checks, sh.names, sh.at, try)
		errs = errors.Join(errs, err)
		for i, c := range sh.checks {
			checks[sh.indexes[i]].Result = c.Result
			if asking == backend.Take && err == nil && c.Cost > 0 && algo.Charged(sh.checks, &c) {
				c.Cost, c.MayBan = -c.Cost, false
				refunds, refundNames = append(refunds, c), append(refundNames, sh.names[i])
			}
		}
		if asking == backend.Take && (err != nil || slices.ContainsFunc(sh.checks, refusing)) {
			asking = backend.Peek
		}
	}
	if asking != op && len(refunds) > 0 {
		_ = s.spread(backend.Settle, refunds, refundNames, try) // a lost refund errs towards refusing
		s.refusals.forget(backend.Settle, refunds, refundNames)
	}
	return errs
}
