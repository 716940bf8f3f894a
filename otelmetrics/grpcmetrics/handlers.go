package grpcmetrics

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
)

// ServerHandler returns a handler for grpc.StatsHandler. It records each call when
// its method returns, so a stream is one measurement of its whole life.
//
// A call that outlasts its deadline, or is cancelled in the last 5% of its time, is
// DEADLINE_EXCEEDED, unless the method returned another failure of the server.
//
// A call to a method that the server lacks is recorded as _OTHER and UNIMPLEMENTED, in 0 s.
// Under grpc.UnknownServiceHandler any method exists, so those past the first 1,000 are _OTHER.
// A method of a service whose generated code is in the program always keeps its name.
func ServerHandler(opts ...Option) stats.Handler {
	return &server{metrics: newServerMetrics(newSettings(opts))}
}

// ClientHandler returns a handler for grpc.WithStatsHandler. It records each attempt
// at a call, so a retry is another measurement. gRPC reports no attempt for a call
// that ends before the target's name is first resolved, or on a closed connection.
//
// The server's address is the call's authority: the target, unless grpc.WithAuthority
// or the credentials give another. Past 1,000 pairs of address and method, the address
// is _OTHER, and so is a method whose generated code is not in the program. On Weir's
// provider a series expires after an hour without a call, and frees its place.
func ClientHandler(opts ...Option) stats.Handler {
	return &client{metrics: newClientMetrics(newSettings(opts))}
}

// call is the context of one call. Being its own context saves an allocation.
// gRPC orders the events that write a field before those that read it.
type call struct {
	context.Context
	handler stats.Handler // its key, since a context may pass through several handlers
	method  string

	authority string // on a client, once the call has a connection
	begun     bool   // on a server
}

func (c *call) Value(key any) any {
	if key == c.handler {
		return c
	}
	return c.Context.Value(key)
}

type server struct {
	ignoreConnections
	metrics metrics
}

func (s *server) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	return &call{Context: ctx, handler: s, method: info.FullMethodName}
}

func (s *server) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.Begin:
		if c, ok := ctx.Value(s).(*call); ok {
			c.begun = true
		}
	case *stats.OutTrailer:
		// gRPC refuses a method that it lacks at once, with neither Begin nor End.
		if c, ok := ctx.Value(s).(*call); ok && !c.begun {
			now := time.Now()
			s.metrics.recordServed(ctx, "", codes.Unimplemented, now, now)
		}
	case *stats.End:
		if c, ok := ctx.Value(s).(*call); ok {
			s.metrics.recordServed(ctx, c.method, servedCode(ctx, event), event.BeginTime, event.EndTime)
		}
	}
}

type client struct {
	ignoreConnections
	metrics metrics
}

func (cl *client) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	return &call{Context: ctx, handler: cl, method: info.FullMethodName}
}

func (cl *client) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.OutHeader:
		if c, ok := ctx.Value(cl).(*call); ok {
			c.authority = event.Authority
		}
	case *stats.End:
		if c, ok := ctx.Value(cl).(*call); ok {
			cl.metrics.recordSent(ctx, c.method, c.authority, codeOf(event.Error), event.BeginTime, event.EndTime)
		}
	}
}

type ignoreConnections struct{}

func (ignoreConnections) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return ctx
}

func (ignoreConnections) HandleConn(context.Context, stats.ConnStats) {}
