package main

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"
)

type plan struct{ requestsAMinute, tokensAMinute, tokensAMonth int }

var (
	starter = plan{requestsAMinute: 30, tokensAMinute: 4_000, tokensAMonth: 10_000}
	team    = plan{requestsAMinute: 300, tokensAMinute: 20_000, tokensAMonth: 50_000_000}
)

type customer struct {
	account string
	plan
	billingDay int
}

// customers stands in for the customer database. Its keys are API keys.
var customers = map[string]customer{
	"sk-acme":    {"acme", starter, 17},
	"sk-globex":  {"globex", team, 1},
	"sk-initech": {"initech", team, 31},
	"sk-hooli":   {"hooli", team, 9},
}

func authenticate(c *gin.Context) {
	found, ok := customers[strings.TrimPrefix(c.GetHeader("Authorization"), "Bearer ")]
	if !ok {
		c.AbortWithStatusJSON(http.StatusUnauthorized, gin.H{"error": "invalid_api_key"})
		return
	}
	c.Set("account", found.account)
	c.Set("customer", found)
}

// customerOf is for a rule's functions, which find gin's values in the request's context.
func customerOf(r *http.Request) customer { return r.Context().Value("customer").(customer) }
