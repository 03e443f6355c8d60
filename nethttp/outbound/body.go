package outbound

import (
	"context"
	"errors"
	"io"

	"github.com/ratelimit/ratelimit/core"
)

// holdUntilClosed returns a body that closes the ticket when it is closed.
func holdUntilClosed(ctx context.Context, body io.ReadCloser, ticket *core.Ticket) io.ReadCloser {
	held := &heldBody{body, ctx, ticket}
	if writer, ok := body.(io.Writer); ok {
		return heldConnection{held, writer}
	}
	return held
}

type heldBody struct {
	io.ReadCloser
	ctx    context.Context
	ticket *core.Ticket
}

func (b *heldBody) Close() error {
	err := b.ReadCloser.Close()
	_ = b.ticket.Close(b.ctx) // a store that cannot be told frees the permit when its lease ends
	return err
}

// A heldConnection is the body of a 101 response, which the caller also writes to.
type heldConnection struct {
	*heldBody
	io.Writer
}

// CloseWrite lets a reverse proxy close one direction of the connection.
func (c heldConnection) CloseWrite() error {
	if closer, ok := c.Writer.(interface{ CloseWrite() error }); ok {
		return closer.CloseWrite()
	}
	return errors.ErrUnsupported
}
