package otelmetrics

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/report"
)

// reportConfigFile speaks up, since an SDK that does read the file ignores every other variable.
func reportConfigFile(source env.Source) {
	if file := source.First("OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"); file.IsSet() {
		report.Handle(fmt.Errorf("otelmetrics: %s is set, but the file is not read: use options or the other OTEL_* variables", file.Name))
	}
}

var defaultResourceMu sync.Mutex

// loadDefaultResource keeps the SDK from logging an error for a stray comma in
// OTEL_RESOURCE_ATTRIBUTES. The first provider in a process makes the SDK parse that
// variable, whatever its options. So the SDK is made to parse it now, while it holds
// the same attributes in the strict form. Any other reader gets the same from both forms.
func loadDefaultResource() {
	const name = "OTEL_RESOURCE_ATTRIBUTES"
	defaultResourceMu.Lock()
	defer defaultResourceMu.Unlock()
	typed := os.Getenv(name)
	pairs, err := env.Source(os.Getenv).First(name).Pairs()
	if typed == "" || err != nil || !slices.ContainsFunc(strings.Split(typed, ","), func(item string) bool { return !strings.Contains(item, "=") }) {
		return
	}
	items := make([]string, len(pairs))
	for i, pair := range pairs {
		items[i] = pair.Key + "=" + url.PathEscape(pair.Value)
	}
	if os.Setenv(name, strings.Join(items, ",")) == nil {
		resource.Default()
		_ = os.Setenv(name, typed) // it was in the environment, so it is valid there
	}
}
