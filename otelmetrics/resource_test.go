package otelmetrics_test

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
)

func TestTheResourceNamesTheHostAndGoUnlessTheUserDoes(t *testing.T) {
	assertResource := func(p *otelmetrics.Provider, want map[attribute.Key]string) {
		t.Helper()
		for key, text := range want {
			if got, _ := p.Resource().Set().Value(key); got.AsString() != text {
				t.Errorf("%s is %q, want %q", key, got.AsString(), text)
			}
		}
	}
	assertResource(fromEnv(t, nil), map[attribute.Key]string{
		"host.name": must(os.Hostname()), "process.runtime.name": "go", "process.runtime.version": runtime.Version(),
	})
	assertResource(fromEnv(t, []string{"OTEL_RESOURCE_ATTRIBUTES", "host.name=node-1,service.version=7"},
		otelmetrics.WithResource(resource.NewSchemaless(attribute.String("process.runtime.version", "hidden")))),
		map[attribute.Key]string{"host.name": "node-1", "service.version": "7", "process.runtime.version": "hidden"})
}

func TestAStrayCommaCostsNoAttributeAndTheEnvironmentIsNeverWritten(t *testing.T) {
	testkit.CaptureErrors(t) // the SDK reads the variable too, and complains once in a process
	const name, typed = "OTEL_RESOURCE_ATTRIBUTES", "team=a%20b,"
	t.Setenv(name, typed)
	var done atomic.Bool
	var watching sync.WaitGroup
	watching.Go(func() {
		for !done.Load() {
			if got := os.Getenv(name); got != typed {
				t.Errorf("the variable became %q", got)
				return
			}
		}
	})
	for range 20 {
		p := must(otelmetrics.New(t.Context(), otelmetrics.WithoutRuntimeMetrics()))
		if team, _ := p.Resource().Set().Value("team"); team.AsString() != "a b" {
			t.Errorf("the resource is %v", p.Resource())
		}
		check(t, p.Shutdown(t.Context()))
	}
	done.Store(true)
	watching.Wait()
}
