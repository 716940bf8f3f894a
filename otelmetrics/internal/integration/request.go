package integration

import "context"

// RequestKey is the context key of the request that httpmetrics is measuring.
type RequestKey struct{}

// SkipRequest keeps a request for one of Weir's own pages out of the HTTP metrics.
// Otherwise scrapes and polls would count as good traffic, and hide an outage.
func SkipRequest(ctx context.Context) {
	if request, ok := ctx.Value(RequestKey{}).(interface{ Skip() }); ok {
		request.Skip()
	}
}
