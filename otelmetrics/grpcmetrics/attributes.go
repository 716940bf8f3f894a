package grpcmetrics

import (
	"context"
	"net"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/weir/weir/otelmetrics/internal/integration"
)

// statuses has gRPC's own name for each code, and whether the conventions count it as the server's failure.
var statuses = [...]struct {
	name        string
	serverFault bool
}{
	codes.OK:                 {"OK", false},
	codes.Canceled:           {"CANCELLED", false},
	codes.Unknown:            {"UNKNOWN", true},
	codes.InvalidArgument:    {"INVALID_ARGUMENT", false},
	codes.DeadlineExceeded:   {"DEADLINE_EXCEEDED", true},
	codes.NotFound:           {"NOT_FOUND", false},
	codes.AlreadyExists:      {"ALREADY_EXISTS", false},
	codes.PermissionDenied:   {"PERMISSION_DENIED", false},
	codes.ResourceExhausted:  {"RESOURCE_EXHAUSTED", false},
	codes.FailedPrecondition: {"FAILED_PRECONDITION", false},
	codes.Aborted:            {"ABORTED", false},
	codes.OutOfRange:         {"OUT_OF_RANGE", false},
	codes.Unimplemented:      {"UNIMPLEMENTED", true},
	codes.Internal:           {"INTERNAL", true},
	codes.Unavailable:        {"UNAVAILABLE", true},
	codes.DataLoss:           {"DATA_LOSS", true},
	codes.Unauthenticated:    {"UNAUTHENTICATED", false},
}

// codeOf returns one of the codes that gRPC defines. A peer can send any number.
func codeOf(err error) codes.Code {
	if code := status.Code(err); code < codes.Code(len(statuses)) {
		return code
	}
	return codes.Unknown
}

// servedCode is DEADLINE_EXCEEDED for a call that ran out of time, which is what its client got.
// gRPC cancels such a call, so a server that hangs would otherwise have no failures.
func servedCode(ctx context.Context, end *stats.End) codes.Code {
	code := codeOf(end.Error)
	deadline, ok := ctx.Deadline()
	if !ok || statuses[code].serverFault {
		return code
	}
	if code == codes.Canceled {
		// The server's deadline starts when the request arrives, so the client's reset can overtake it.
		deadline = deadline.Add(-deadline.Sub(end.BeginTime) / 20)
	}
	if end.EndTime.Before(deadline) {
		return code
	}
	return codes.DeadlineExceeded
}

// methodName returns rpc.method for "/service/method". The methods that the program declares
// need no bound, so a peer that fills it with junk cannot take their names away.
func methodName(fullMethod string, admitted bool) string {
	if name := strings.TrimPrefix(fullMethod, "/"); admitted || isDeclared(name) {
		return name
	}
	return integration.Other
}

func isDeclared(name string) bool {
	serviceName, method, _ := strings.Cut(name, "/")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(serviceName)) // nil if there is none
	service, ok := found.(protoreflect.ServiceDescriptor)
	return ok && service.Methods().ByName(protoreflect.Name(method)) != nil
}

func hostAndPort(authority string) (host, port string) {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		return strings.Trim(authority, "[]"), ""
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return host, ""
	}
	return host, port
}
