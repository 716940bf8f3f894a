// Package component holds what all instrumented components share: their settings,
// their scope, and the time that they get to shut down.
package component

import (
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Config is what WithMeterProvider and WithAttributes set.
type Config struct {
	Provider   metric.MeterProvider // nil is the global one
	Attributes []attribute.KeyValue
}

// CheckName refuses a name that could not tell one component from another.
func CheckName(name string) error {
	if strings.TrimSpace(name) == "" {
		return errors.New("the name is empty")
	}
	return nil
}
