package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A part is the checks of one operation that are in one place.
type part struct {
	at      place
	checks  []backend.Check
	names   []string
	indexes []int
}

// rank orders the parts of a Take. A turn in a queue cannot always be given back, so it comes last among
// the parts that can refuse.
func (p *part) rank() int {
	switch {
	case !slices.ContainsFunc(p.checks, enforcing):
		return 2
	case slices.ContainsFunc(p.checks, func(c backend.Check) bool { return c.MayQueue && enforcing(c) }):
		return 1
	}
	return 0
}

func enforcing(c backend.Check) bool { return c.Enforcing() }

func refusing(c backend.Check) bool { return c.Enforcing() && !c.Allowed }

func (s *Store) split(op backend.Op, checks []backend.Check, names []string) (parts []*part) {
	for i := range checks {
		at := s.placeOf(op, &checks[i], names[i], sharded)
		n := slices.IndexFunc(parts, func(p *part) bool { return p.at == at })
		if n < 0 {
			n, parts = len(parts), append(parts, &part{at: at})
		}
		p := parts[n]
		p.checks, p.names, p.indexes = append(p.checks, checks[i]), append(p.names, names[i]), append(p.indexes, i)
	}
	slices.SortStableFunc(parts, func(a, b *part) int { return cmp.Compare(a.rank(), b.rank()) })
	return parts
}

// applyAcross does op on checks that one script cannot reach.
func (s *Store) applyAcross(ctx context.Context, op backend.Op, checks []backend.Check, names []string) error {
	if op != backend.Take || !slices.ContainsFunc(checks, func(c backend.Check) bool { return c.MayBan && c.Limit.Ban > 0 && enforcing(c) }) {
		return s.applyInTurn(ctx, op, checks, names)
	}
	// A charge that is later refunded must not cause a ban. So every place is checked before anything is
	// charged, and only that check can start a ban.
	if err := s.applyInTurn(ctx, backend.Peek, checks, names); err != nil || slices.ContainsFunc(checks, refusing) {
		return err
	}
	withoutBans := slices.Clone(checks)
	for i := range withoutBans {
		withoutBans[i].MayBan = false
	}
	err := s.applyInTurn(ctx, op, withoutBans, names)
	for i := range checks {
		checks[i].Result = withoutBans[i].Result
	}
	return err
}

// applyInTurn does op in one place at a time. A Take charges each place until one refuses. It then only
// peeks at the rest, and refunds what it charged.
func (s *Store) applyInTurn(ctx context.Context, op backend.Op, checks []backend.Check, names []string) error {
	var refunds []backend.Check
	var refundNames []string
	var errs error
	next := op
	for _, p := range s.split(op, checks, names) {
		err := s.applyAt(ctx, p.at, next, p.checks, p.names)
		errs = errors.Join(errs, err)
		for i, c := range p.checks {
			checks[p.indexes[i]].Result = c.Result
			if next == backend.Take && err == nil && c.Cost > 0 && algo.Charged(p.checks, &c) {
				refunds, refundNames = append(refunds, algo.Refund(c)), append(refundNames, p.names[i])
			}
		}
		if err != nil && op != backend.Settle && op != backend.Reset {
			next = backend.Peek
			break // the caller gets the error, so it need not wait for the other places
		}
		if next == backend.Take && slices.ContainsFunc(p.checks, refusing) {
			next = backend.Peek
		}
	}
	if next != op && len(refunds) > 0 {
		_ = s.applyInTurn(ctx, backend.Settle, refunds, refundNames) // a lost refund admits less, not more
	}
	return errs
}
