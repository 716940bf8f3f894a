package report

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
)

func TestErrorsGoToSlogUntilTheProgramSetsAHandler(t *testing.T) {
	var logged strings.Builder
	defer slog.SetDefault(slog.Default())
	defer otel.SetErrorHandler(otel.GetErrorHandler())
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelWarn})))

	Handle(errors.New("first"))
	var handled error
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { handled = err }))
	second := errors.New("second")
	Handle(second)

	if got := logged.String(); !strings.HasSuffix(got, "level=ERROR msg=first\n") {
		t.Errorf("logged %q, want the first error alone", got)
	}
	if !errors.Is(handled, second) {
		t.Errorf("the handler got %v, want the second error", handled)
	}
}
