// Package adaptertest holds the one table of behaviours that every adapter must have. The tests of this
// package run it on the adapters of the root module. Those in other modules run it themselves.
package adaptertest

import (
	"context"
	"net/http"
	"path"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/nethttp"
)

// A Level says how much of net/http a framework has. Each level includes those before it.
type Level int

const (
	// AnyProtocol has headers, a peer and statuses.
	AnyProtocol Level = iota
	// HTTP also has methods, URLs, bodies and replaced responses.
	HTTP
	// NetHTTP also has the http.ResponseWriter of a real server.
	NetHTTP
)

var table = [...][]func(*rig){
	AnyProtocol: {
		admittedThenRefused, headerFamilies, ietfGivesTheTimeUntilMoreQuota, stackedGuardsDescribeTheTightest,
		aKeyErrorGoesOnlyToTheLog, anEndedContextIsNoFreePass,
		forgedHeadersGainNothing, userIsTheFrameworksValue, aRepeatedHeaderIsNoNewKey, aMissingHeaderIsCountedByAddress,
		doubtAboutTheClientRemovesAnExemptionAndNoRule, aProxyThatIsNotTrustedIsLogged,
		plans, costs, countingByOutcome, aDryRunOnlyReports,
		parallelWrongPasswordsReachTheCheckFiveTimes, aFailureBesideSuccessesInFlightStartsNoBan,
		aPermitIsFreedHoweverTheHandlerEnds, onlyAQueueOrMaxWaitMakesARequestWait,
		aNormalFormSurvivesWrappingOrTheCallFails, rulesCanBeReplacedWhileRequestsRun,
		blockExemptAndTopUp, overridesThatAreErrors, overridesUnderPolicyFor,
		aShedRequestGets503AndIsNotCharged,
	},
	HTTP: {
		aRefusalIsAProblemDocument, noCacheMayKeepARefusal, addingToOneHeaderLeavesTheOthers,
		aRuleWithItsOwnHeadersStaysOutOfTheCommonOnes, responsesCanBeReplaced, aResponseForAnotherFrameworkIsNotUsed,
		routeIsThePattern, anEmptyKeyIsCountedByAddress, aKeyMayReadTheForm, aRepeatedParameterOrCookieIsNoNewKey,
		exemptions, encodingAPathEscapesNoRule, rulesAreDecidedTogether, quotaOfIsTheClientThatWasAdmitted,
	},
	NetHTTP: {streamsAndHijackingWorkUnderEveryKindOfRule},
}

// An Adapter puts the table's app on one framework.
type Adapter struct {
	Level Level
	// Start serves the app on loopback until the test ends. A handler that panics drops its connection.
	Start func(*testing.T, App) (url string, client *http.Client)
	// Teapot answers refusals and errors in the framework's own terms. Unless status is 0, it sends that
	// status and the rule's name. It is needed from the level HTTP on.
	Teapot func(status int) []nethttp.Option
}

// UserKey is where an App keeps the user.
const UserKey = "user"

// An App serves GET /users/{id}, GET /do and POST /do. It stores the X-User header under UserKey in the
// framework's own way, and then runs the guards in order.
type App struct {
	Guards  []*nethttp.Guard
	Handler http.Handler
	// Headers are set on each response before the guards run, from the level HTTP on.
	Headers http.Header
	// Context replaces the context of each request before the guards run.
	Context func(context.Context) context.Context
}

// Run runs each behaviour that applies to the adapter, on each store.
func Run(t *testing.T, a Adapter) {
	for _, behaviours := range table[:a.Level+1] {
		for _, behaviour := range behaviours {
			name := path.Ext(runtime.FuncForPC(reflect.ValueOf(behaviour).Pointer()).Name())[1:]
			for storeName, newStore := range stores {
				t.Run(name+"/"+storeName, func(t *testing.T) {
					r := &rig{T: t, Adapter: a}
					r.handle(answerAsAsked)
					r.store = newStore(t, func() time.Time { return time.Unix(startSecond, 5e8+r.elapsed.Load()) })
					behaviour(r)
				})
			}
		}
	}
}
