package report

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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

func TestAHandlerThatPanicsOrHangsStopsNobody(t *testing.T) {
	defer otel.SetErrorHandler(otel.GetErrorHandler())
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {
			<-release
			panic("no logger")
		}))
		start := time.Now()
		for range 10 * maxStuck {
			Handle(errors.New("any"))
		}
		if waited := time.Since(start); waited != patience+(maxStuck-1)*patienceWhileStuck {
			t.Errorf("the reports took %v", waited)
		}
		close(release)
		if synctest.Wait(); stuck.Load() != 0 {
			t.Errorf("%d calls still count as stuck", stuck.Load())
		}
	})
}
