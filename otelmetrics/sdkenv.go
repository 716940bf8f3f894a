package otelmetrics

import (
	"fmt"

	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/report"
)

// reportConfigFile speaks up, since an SDK that does read the file ignores every other variable.
func reportConfigFile(source env.Source) {
	if file := source.First("OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"); file.IsSet() {
		report.Handle(fmt.Errorf("otelmetrics: %s is set, but the file is not read: use options or the other OTEL_* variables", file.Name))
	}
}
