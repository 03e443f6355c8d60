package redisstore

import (
	"cmp"
	"errors"
	"slices"
	"time"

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

func enforcing(c backend.Check) bool { return c.DryRunGroup == 0 }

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

// spread does op on checks that no one script can reach.
func (s *Store) spread(op backend.Op, checks []backend.Check, names []string, try attempt) error {
	if op != backend.Take || !slices.ContainsFunc(checks, func(c backend.Check) bool { return c.MayBan && c.Limit.Ban > 0 && enforcing(c) }) {
		return s.inTurn(op, checks, names, try)
	}
	// A charge that is about to be refunded must not get a client banned. So bans start only from
	// asking first, and the client who is refused then charges nothing.
	rehearsal := try
	rehearsal.deadline = try.deadline.Add(-s.timeout / 2)
	if err := s.inTurn(backend.Peek, checks, names, rehearsal); err != nil || slices.ContainsFunc(checks, refusing) {
		return err
	}
	harmless := slices.Clone(checks)
	for i := range harmless {
		harmless[i].MayBan = false
	}
	err := s.inTurn(op, harmless, names, try)
	for i := range checks {
		checks[i].Result = harmless[i].Result
	}
	return err
}

// inTurn does op a place at a time. A Take charges each place until one refuses, only asks the rest, and
// then refunds what it charged.
func (s *Store) inTurn(op backend.Op, checks []backend.Check, names []string, try attempt) error {
	var refunds []backend.Check
	var refundNames []string
	var errs error
	asking, shares := op, s.share(op, checks, names)
	for n, sh := range shares {
		// A node that hangs must leave the later ones some of the time.
		reserved := time.Until(try.deadline) / 4 * time.Duration(len(shares)-1-n) / time.Duration(len(shares))
		err := s.perform(asking, sh.checks, sh.names, sh.at, attempt{try.began, try.deadline.Add(-reserved), true})
		errs = errors.Join(errs, err)
		for i, c := range sh.checks {
			checks[sh.indexes[i]].Result = c.Result
			if asking == backend.Take && err == nil && c.Cost > 0 && algo.Charged(sh.checks, &c) {
				refunds, refundNames = append(refunds, algo.Refund(c)), append(refundNames, sh.names[i])
			}
		}
		if asking == backend.Take && (err != nil || slices.ContainsFunc(sh.checks, refusing)) {
			asking = backend.Peek
		}
	}
	if asking != op && len(refunds) > 0 {
		_ = s.inTurn(backend.Settle, refunds, refundNames, try) // a lost refund errs towards refusing
		s.refusals.forget(backend.Settle, refunds, refundNames)
	}
	return errs
}
