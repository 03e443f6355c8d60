package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// The actions.
const (
	lookUp        = "lookup"
	reset         = "reset"
	setOverride   = "override"
	block         = "block"
	exempt        = "exempt"
	clearOverride = "clear"
)

// outcomes says what each action that changes something has done.
var outcomes = map[string]string{
	reset:         "The client's use is reset, and any ban is lifted.",
	setOverride:   "The override is set.",
	block:         "The client is blocked.",
	exempt:        "The client is exempt.",
	clearOverride: "The override is cleared.",
}

// messageOf says what an action has done to a client, who may be nil.
func messageOf(action string, client *clientStatus) string {
	if client != nil && client.dryRun && (action == block || action == setOverride) {
		return "The override is set, but this rule is a dry run, so it refuses nobody."
	}
	return outcomes[action]
}

var (
	errAction         = errors.New("the field action must be lookup, reset, override, block, exempt or clear")
	errUnknownClient  = errors.New("this replica does not know that client, or no longer does; type in its key")
	errNothingToReset = errors.New("there is nothing to reset: the client has no use in any count that this replica has seen the rule use")
)

// An output is the result of an action.
type output struct {
	Message string        `json:"message,omitempty"`
	Client  *clientStatus `json:"client,omitempty"`
}

func statusOf(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, errNeedsPost):
		return http.StatusMethodNotAllowed
	case errors.Is(err, errUnknownClient):
		return http.StatusNotFound
	case errors.Is(err, backend.ErrTooManyOverrides):
		return http.StatusConflict
	case errors.Is(err, core.ErrUnavailable):
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

// perform does what the input asks. The output describes the client if that can be done, also with an error.
func (h *handler) perform(r *http.Request, in input) (out output, err error) {
	if in.Action == "" {
		return out, nil
	} else if in.Action != lookUp && outcomes[in.Action] == "" {
		return out, errAction
	}
	g, err := h.guardOf(in)
	if err != nil {
		return out, err
	}
	if in.Action == clearOverride && in.Override != "" {
		return output{Message: outcomes[in.Action]}, clearByID(r, g, in)
	}

	ctx := r.Context()
	quota, client, err := h.quotaOf(ctx, g, in)
	if err != nil {
		return out, err
	}
	if in.Action != lookUp {
		var details []any
		details, err = change(ctx, quota, in)
		logChange(r, g, in, err, append([]any{"client", client.LogLabel}, details...))
		out.Message = outcomes[in.Action]
	}
	report, reportErr := quota.Report(ctx)
	if reportErr == nil {
		out.Client = h.describeClient(g, in, client, report)
		out.Message = messageOf(in.Action, out.Client)
	} else if in.Action == lookUp {
		err = reportErr
	}
	return out, err
}

// quotaOf finds the client that the input names.
func (h *handler) quotaOf(ctx context.Context, g namedGuard, in input) (quota guard.Quota, client guard.Client, err error) {
	listed, ok := h.clients.find(in.Client)
	switch {
	case in.Client == "":
		quota = g.Quota(in.Rule, in.Values...)
	case !ok:
		return quota, client, errUnknownClient
	default:
		quota = g.Rules().QuotaOfKey(in.Rule, listed.Key)
	}
	if strings.TrimSpace(in.Under) != "" {
		own, err := core.Parse(in.Under)
		if err != nil {
			return quota, client, err
		}
		quota = quota.Under(own)
	}
	quota = quota.UnderLastSeen()
	if client, err = quota.Client(ctx); err == nil && ok && !listed.Public && (client.Public || client.Label != listed.Label) {
		return quota, guard.Client{}, errUnknownClient // it is from another kind of key, and this one might show its secret
	}
	return quota, client, err
}

// change returns what the log should say of the change, beside the action and the client.
func change(ctx context.Context, quota guard.Quota, in input) (details []any, err error) {
	var policy core.Policy
	switch in.Action {
	case reset:
		counts, err := quota.ResetAll(ctx)
		if counts == 0 && err == nil {
			err = errNothingToReset
		}
		return nil, err
	case clearOverride:
		return nil, quota.ClearOverride(ctx)
	case block:
		policy = core.NoAccess()
	case exempt:
		policy = core.Unlimited()
	default:
		if policy, err = core.Parse(in.Policy); err != nil {
			return nil, err
		}
	}
	d, err := parseDuration(in.For)
	if err != nil {
		return nil, err
	}
	reason := strings.TrimSpace(in.Reason)
	return []any{"policy", policy.String(), "for", d, "reason", reason}, quota.Because(reason).Override(ctx, policy, d)
}

func clearByID(r *http.Request, g namedGuard, in input) error {
	rules := g.Rules()
	for _, o := range rules.Overrides().All() {
		if o.Rule == in.Rule && overrideID(o) == in.Override {
			err := rules.ClearOverride(r.Context(), o.Rule, o.Key)
			logChange(r, g, in, err, []any{"client", o.Label})
			return err
		}
	}
	return fmt.Errorf("rule %q has no such override; it may have ended, or been cleared", in.Rule)
}

// logChange logs a change that was made, or that the store may have made without answering.
func logChange(r *http.Request, g namedGuard, in input, err error, details []any) {
	level, message := slog.LevelInfo, "ratelimit: an operator made a change"
	if errors.Is(err, core.ErrUnavailable) {
		level, message, details = slog.LevelWarn, "ratelimit: an operator's change may not have been made", append(details, "error", err)
	} else if err != nil {
		return
	}
	g.Logger().With("action", in.Action, "guard", g.name, "rule", in.Rule, "peer", r.RemoteAddr).Log(r.Context(), level, message, details...)
}
