package redisstore

import (
	"errors"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// An errorKind says whether a call that failed may have run, whether to try it again, and whether the
// error counts against the node.
type errorKind uint8

const (
	// replyLost is a network error. The call may have run, and the error counts against the node.
	replyLost errorKind = iota
	// badCall is an error reply about this call. It may have run in part.
	badCall
	// commandRefused means that a script may not use one of its commands. The script has run up to there.
	// The error counts against the node if the probe fails too.
	commandRefused

	// The call has not run after any of these.

	// keyDenied means that the ACL does not cover one of the call's keys.
	keyDenied
	// slotBusy may soon pass, and concerns only this call's keys.
	slotBusy
	// nodeBusy may soon pass, and counts against the node if it does not.
	nodeBusy
	// nodeFailed counts against the node at once.
	nodeFailed
)

func (k errorKind) mayHaveRun() bool { return k == replyLost || k == badCall || k == commandRefused }

// notSent is the error of a call whose script was never sent.
type notSent struct{ error }

func (e notSent) Unwrap() error { return e.error }

func kindOf(err error) errorKind {
	if e, ok := errors.AsType[notSent](err); ok {
		if kind := kindOf(e.error); !kind.mayHaveRun() {
			return kind
		}
		return nodeFailed
	}
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	netErr, isNetErr := errors.AsType[*net.OpError](err)
	_, isReply := errors.AsType[redis.Error](err)
	switch {
	case moved, asked, redis.IsTryAgainError(err), isScriptMissing(err), errors.Is(err, script.ErrWrongTime), errors.Is(err, errSharded):
		return slotBusy
	case isNetErr && netErr.Op == "dial", errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrPoolExhausted),
		isReadOnly(err), redis.IsLoadingError(err), redis.IsClusterDownError(err), redis.IsMasterDownError(err),
		redis.IsMaxClientsError(err), replyHas(err, "NOREPLICAS"), redis.HasErrorPrefix(err, "BUSY "):
		return nodeBusy
	case isKeyDenied(err):
		return keyDenied
	case isDeniedInScript(err), isUnknownInScript(err):
		return commandRefused
	case causeOf(err) != "", errors.Is(err, redis.ErrClosed):
		return nodeFailed
	case isReply:
		return badCall
	}
	return replyLost
}

// causeOf explains an error that will not pass by itself. It returns "" for any other.
func causeOf(err error) string {
	switch {
	case redis.IsAuthError(err):
		return "Redis does not accept the client's user name or password"
	case isKeyDenied(err):
		return "the ACL of the Redis user does not allow the store's keys"
	case redis.IsPermissionError(err), isDeniedInScript(err):
		return "the ACL of the Redis user lacks a command that the store needs, such as TIME or EVALSHA"
	case isUnknownInScript(err), replyHas(err, "unknown command"):
		return "Redis lacks a command that the store needs; if that is TIME, use redisstore.WithClock(time.Now)"
	case isReadOnly(err):
		return "Redis is a read-only replica; connect to its master"
	case replyHas(err, "OOM "):
		return "Redis is at its maxmemory limit"
	case replyHas(err, "MISCONF"):
		return "Redis refuses writes because it cannot save to disk"
	}
	return ""
}

// replyHas tells whether err is an error reply with that text. An error in a script comes inside other text.
func replyHas(err error, text string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && strings.Contains(reply.Error(), text)
}

func isReadOnly(err error) bool      { return replyHas(err, "READONLY") }
func isScriptMissing(err error) bool { return redis.HasErrorPrefix(err, "NOSCRIPT") }
func isKeyDenied(err error) bool     { return redis.IsPermissionError(err) && replyHas(err, "to access") }

func isDeniedInScript(err error) bool {
	return replyHas(err, "can't run this command") || replyHas(err, "ACL failure")
}

func isUnknownInScript(err error) bool {
	return replyHas(err, "Unknown Redis command") || replyHas(err, "Unknown command")
}
