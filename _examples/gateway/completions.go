package main

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/nethttp"
)

const maxBody = 1 << 20

type completion struct {
	Prompt    string `json:"prompt" binding:"required"`
	MaxTokens int    `json:"max_tokens" binding:"min=1,max=100000"`
}

// promptTokens counts each word as a token.
func (c completion) promptTokens() int { return len(strings.Fields(c.Prompt)) }

func (c completion) mostTokens() int { return c.promptTokens() + c.MaxTokens }

// readCompletion runs before the guard, so that the rules and the handler share one reading of the body.
func readCompletion(c *gin.Context) {
	asked := completion{MaxTokens: 256}
	c.Request.Body = http.MaxBytesReader(c.Writer, c.Request.Body, maxBody)
	if err := c.ShouldBindJSON(&asked); err != nil {
		c.AbortWithStatusJSON(http.StatusBadRequest, gin.H{"error": "invalid_request", "detail": err.Error()})
		return
	}
	c.Set("completion", asked)
}

func completionOf(r *http.Request) completion { return r.Context().Value("completion").(completion) }

// A model yields the tokens of its reply until ctx ends.
type model func(ctx context.Context, prompt string) iter.Seq[string]

// repeatPrompt stands in for a real model.
func repeatPrompt(ctx context.Context, prompt string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for word := range strings.FieldsSeq(prompt) {
			if time.Sleep(10 * time.Millisecond); ctx.Err() != nil || !yield(word) {
				return
			}
		}
	}
}

// complete streams the reply. The customer pays for the tokens that were made, also if it hangs up.
func (m model) complete(c *gin.Context) {
	ctx, asked := c.Request.Context(), c.MustGet("completion").(completion)
	if month, ok := nethttp.DecisionsFrom(ctx)["month"]; ok && month.Remaining < month.Limit/10 {
		c.Header("X-Quota-Warning", "less than a tenth of this month's tokens are left")
	}

	used := asked.promptTokens()
	for token := range m(ctx, asked.Prompt) {
		c.SSEvent("token", token)
		c.Writer.Flush()
		if used++; used == asked.mostTokens() {
			break
		}
	}
	c.SSEvent("usage", gin.H{"total_tokens": used})
	if err := errors.Join(nethttp.SetCost(ctx, "tokens", used), nethttp.SetCost(ctx, "month", used)); err != nil {
		slog.ErrorContext(ctx, "a completion could not be settled", "error", err)
	}
}
