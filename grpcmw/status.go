package grpcmw

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// pushbackTrailer tells gRPC's own retries how many milliseconds to wait. A negative value stops them.
const pushbackTrailer = "Grpc-Retry-Pushback-Ms"

// refuse returns the error of a call that was not admitted, and adds its trailers to limits.
func refuse(result *adapter.Result, limits http.Header) error {
	refusal := result.Refusal()
	result.SetRefusalHeaders(limits)
	limits.Del("Cache-Control")

	plain := statusOf(refusal)
	var details []protoadapt.MessageV1
	if wait := retryDelay(refusal, limits); wait > 0 {
		limits.Set(pushbackTrailer, strconv.FormatInt((wait+time.Millisecond-1).Milliseconds(), 10))
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(wait)})
	} else if refusal.Status == http.StatusTooManyRequests {
		limits.Set(pushbackTrailer, "-1")
	}
	if refusal.Status == http.StatusTooManyRequests {
		details = append(details, &errdetails.QuotaFailure{Violations: []*errdetails.QuotaFailure_Violation{{
			Subject: strings.ToValidUTF8(refusal.Rule, "\uFFFD"), Description: plain.Message(),
		}}})
	}
	detailed, err := plain.WithDetails(details...)
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

// retryDelay returns the value of Retry-After, but not rounded up to seconds if the decision has it.
func retryDelay(refusal nethttp.Refusal, limits http.Header) time.Duration {
	if refusal.Status == http.StatusTooManyRequests {
		return refusal.Decision.RetryAfter
	}
	seconds, _ := strconv.Atoi(limits.Get("Retry-After")) // 0 if there is none
	return time.Duration(seconds) * time.Second
}

// statusOf returns a status that holds no text from a user or a client.
func statusOf(refusal nethttp.Refusal) *status.Status {
	switch refusal.Status {
	case http.StatusTooManyRequests:
		if errors.Is(refusal.Err, core.ErrCostTooHigh) {
			return status.New(codes.ResourceExhausted, "this call costs more than the rate limit can ever admit")
		}
		return status.New(codes.ResourceExhausted, "rate limit exceeded")
	case http.StatusForbidden:
		return status.New(codes.PermissionDenied, "this client has no access")
	case http.StatusBadRequest:
		return status.New(codes.InvalidArgument, "metadata that names the client is repeated with different values")
	case http.StatusServiceUnavailable:
		if refusal.Err == context.Canceled || refusal.Err == context.DeadlineExceeded { //nolint:errorlint // a store's own timeout is wrapped, and is not the call's
			return status.FromContextError(refusal.Err)
		}
		return status.New(codes.Unavailable, "the call cannot be admitted now; try again shortly")
	}
	return status.New(codes.Internal, "the rate limit could not be checked")
}

// httpStatusOf returns the HTTP status that google/rpc/code.proto gives for the code of a handler's error.
func httpStatusOf(err error) int {
	s, isStatus := status.FromError(err)
	if !isStatus {
		s = status.FromContextError(err) // as the server does
	}
	switch s.Code() {
	case codes.OK:
		return http.StatusOK
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.AlreadyExists, codes.Aborted:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Canceled:
		return statusClientClosedRequest
	case codes.Unimplemented:
		return http.StatusNotImplemented
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	case codes.DeadlineExceeded:
		return http.StatusGatewayTimeout
	}
	return http.StatusInternalServerError
}

const statusClientClosedRequest = 499
