package otlp

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Class is the kind of a failure, spelled as the value of error.type.
type Class string

// The classes of failure. The OTLP specification lets only the first two be retried.
const (
	Timeout     Class = "timeout"
	Unavailable Class = "unavailable"
	// Unauthenticated is a refusal of the credentials, or of what they may write.
	Unauthenticated Class = "unauthenticated"
	// Rejected is a definite refusal. Only a [Policy] can tell whether the data or the receiver is at fault.
	Rejected Class = "rejected"
	// Other says that the endpoint is no OTLP receiver, as with a wrong path.
	Other Class = "_OTHER"
)

// MaxRetryAfter caps the pause that a receiver can ask for. Some put a Unix time where seconds belong.
const MaxRetryAfter = 5 * time.Minute

// Error is a failed request. Its text names the endpoint and holds no secret.
type Error struct {
	Class Class
	// RetryAfter is how long the receiver asked to be left alone, or 0.
	RetryAfter time.Duration

	endpoint  string
	tooLarge  bool // the answer names the size
	throttled bool // it asks for less, as 429 does
	forbidden bool
	answer    string
	notes     []string
	cause     error
}

func (e *Error) Error() string {
	text := "OTLP export to " + e.endpoint + ": " + e.answer
	if len(e.notes) > 0 {
		text += " (" + strings.Join(e.notes, "; ") + ")"
	}
	return text
}

func (e *Error) Unwrap() error { return e.cause }

// Retryable reports whether the failure is of a kind that often passes within seconds.
func (e *Error) Retryable() bool { return e.Class == Timeout || e.Class == Unavailable }

// isRefusal reports whether the request's data may be the cause. A 403 is mostly about
// the credentials, but firewalls and per-metric permissions give it for some data only.
func (e *Error) isRefusal() bool { return e.Class == Rejected || e.forbidden }

// Pausing returns the error of a request that is not made because e asked for a pause.
func (e *Error) Pausing() *Error {
	pausing := e.explained(fmt.Sprintf("the receiver has asked for a pause of %v", e.RetryAfter.Round(time.Second)), nil)
	pausing.Class, pausing.RetryAfter = Unavailable, 0
	return pausing
}

// explained returns a copy with one more note.
func (e *Error) explained(note string, cause error) *Error {
	c := *e
	c.notes, c.cause = append([]string{note}, e.notes...), cause
	return &c
}

const (
	protocolHint = "check the port, and OTEL_EXPORTER_OTLP_PROTOCOL or WithOTLPProtocol"
	grpcHint     = "this is gRPC, and the port may be for http/protobuf or for another scheme: " + protocolHint
	httpHint     = "this is OTLP/HTTP, and the port may be for grpc: " + protocolHint
	plainHint    = "the port does not use TLS: write the endpoint with http://"
)

// hints gives, for words of Go's and gRPC's errors that point to a wrong setting, the setting.
var hints = []struct{ words, hint string }{
	{"does not look like a TLS handshake", plainHint},
	{"HTTP response to HTTPS client", plainHint},
	{"HTTP request to an HTTPS server", "the port uses TLS: write the endpoint with https://"},
	{"server preface", grpcHint},
	{"client preface", grpcHint},
	{"ALPN", grpcHint},
	{"no application protocol", grpcHint},
	{"unexpected content-type", grpcHint},
	{"malformed HTTP", httpHint},
	{"415 Unsupported Media Type", httpHint},
	{"404 Not Found", "check the path"},
}

// hangUps are Go's words for a connection that the other side ended without an answer.
var hangUps = []string{"connection reset", "broken pipe", "closed network connection", "closed idle connection", "readLoopPeekFail", "EOF"}

// hintsFor is for a receiver that has taken no request yet. After one, the settings are known to be right.
func hintsFor(answer string, overHTTP bool) []string {
	for _, h := range hints {
		if strings.Contains(answer, h.words) {
			return []string{h.hint}
		}
	}
	switch {
	case !slices.ContainsFunc(hangUps, func(words string) bool { return strings.Contains(answer, words) }):
		return nil
	case overHTTP:
		return []string{httpHint}
	}
	return []string{grpcHint}
}
