package health

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Thresholds says when alerts fire and advice is given. A field left zero has
// its default. Durations are at least a millisecond, and ratios are under 1.
type Thresholds struct {
	// Window is how far back rates, quantiles, counts and trends look. The default is 5 min.
	Window time.Duration

	// PermitLeakAfter is how long a blocked limiter may release nothing. The default is 5 min.
	PermitLeakAfter time.Duration
	// PermitMaxAge is how long a permit may be held. The default is 5 min.
	PermitMaxAge time.Duration

	// UploadFailureRatio is the share of batches that may be given up, for the
	// alert and the advice. The default is 0.05.
	UploadFailureRatio float64
	// UploadLatency is the highest p99 of uploads. The default is 30 s.
	UploadLatency time.Duration
	// UploadBackpressureRatio is the share of the in-flight limit that may be
	// passed for UploadBackpressureFor. The defaults are 0.8 and 5 min.
	UploadBackpressureRatio float64
	UploadBackpressureFor   time.Duration
	// UploadBacklogItems is the number of ready items that may be passed for
	// UploadBacklogFor. The defaults are 1,000 and 5 min.
	UploadBacklogItems float64
	UploadBacklogFor   time.Duration

	// TieringStaleness is how many freshness targets a table may lag. The default is 3.
	TieringStaleness float64
	// TieringFailures is how many failed rounds in every TieringFailureWindow,
	// for twice that long, mean that rounds keep failing. The defaults are 1 and 5 min.
	TieringFailures      float64
	TieringFailureWindow time.Duration

	// StateStoreDownFor is how long a store may be down. The default is 2 min.
	StateStoreDownFor time.Duration
	// ExportFailureRatio is the share of exports that may fail. The default is 0.5.
	ExportFailureRatio float64
	// ProcessorDelay is how long a message may wait for its writer. The default is 5 min.
	ProcessorDelay time.Duration

	// SilentFor is how long a whole job may send nothing, and ForgetAfter is when
	// it is taken to be retired. Only Prometheus uses them. The defaults are 5 min and 1 h.
	SilentFor, ForgetAfter time.Duration
	// StaleAfter is the age at which Prometheus stops alerting on a gauge's last
	// value. Keep it at twice the scrape or push interval or more. The default is 2 min.
	StaleAfter time.Duration

	// AdviceLatency is the p99 of uploads over which advice is given. The default is 10 s.
	AdviceLatency time.Duration
	// AdviceBatchItems is the mean batch size under which advice is given. The default is 5.
	AdviceBatchItems float64
	// AdviceMinBatches is how many batches in Window are enough to judge by. The default is 10.
	AdviceMinBatches float64

	// HTTPErrorRatio is the share of an HTTP or gRPC server's requests that may fail, once
	// there are HTTPMinRequests in Window. The defaults are 0.05 and 20.
	HTTPErrorRatio, HTTPMinRequests float64
	// FileDescriptorRatio is the share of the limit on file descriptors that may be in use. The default is 0.9.
	FileDescriptorRatio float64
	// DBPoolExhaustedFor is how long all connections of a pool may be in use while callers wait. The default is 5 min.
	DBPoolExhaustedFor time.Duration
	// CPUThrottledRatio is the share of a cgroup's periods that may be throttled for
	// CPUThrottledFor. The defaults are 0.25 and 15 min.
	CPUThrottledRatio float64
	CPUThrottledFor   time.Duration
	// MemoryRatio is the share of a cgroup's memory limit that its working set may
	// pass for MemoryFor. The defaults are 0.9 and 5 min.
	MemoryRatio float64
	MemoryFor   time.Duration
}

type field[T time.Duration | float64] struct {
	name     string
	value    *T
	fallback T
}

func (t *Thresholds) durations() []field[time.Duration] {
	return []field[time.Duration]{
		{"Window", &t.Window, 5 * time.Minute},
		{"PermitLeakAfter", &t.PermitLeakAfter, 5 * time.Minute},
		{"PermitMaxAge", &t.PermitMaxAge, 5 * time.Minute},
		{"UploadLatency", &t.UploadLatency, 30 * time.Second},
		{"UploadBackpressureFor", &t.UploadBackpressureFor, 5 * time.Minute},
		{"UploadBacklogFor", &t.UploadBacklogFor, 5 * time.Minute},
		{"TieringFailureWindow", &t.TieringFailureWindow, 5 * time.Minute},
		{"StateStoreDownFor", &t.StateStoreDownFor, 2 * time.Minute},
		{"ProcessorDelay", &t.ProcessorDelay, 5 * time.Minute},
		{"SilentFor", &t.SilentFor, 5 * time.Minute},
		{"ForgetAfter", &t.ForgetAfter, time.Hour},
		{"StaleAfter", &t.StaleAfter, 2 * time.Minute},
		{"AdviceLatency", &t.AdviceLatency, 10 * time.Second},
		{"DBPoolExhaustedFor", &t.DBPoolExhaustedFor, 5 * time.Minute},
		{"CPUThrottledFor", &t.CPUThrottledFor, 15 * time.Minute},
		{"MemoryFor", &t.MemoryFor, 5 * time.Minute},
	}
}

func (t *Thresholds) ratios() []field[float64] {
	return []field[float64]{
		{"UploadFailureRatio", &t.UploadFailureRatio, 0.05},
		{"UploadBackpressureRatio", &t.UploadBackpressureRatio, 0.8},
		{"ExportFailureRatio", &t.ExportFailureRatio, 0.5},
		{"HTTPErrorRatio", &t.HTTPErrorRatio, 0.05},
		{"FileDescriptorRatio", &t.FileDescriptorRatio, 0.9},
		{"CPUThrottledRatio", &t.CPUThrottledRatio, 0.25},
		{"MemoryRatio", &t.MemoryRatio, 0.9},
	}
}

func (t *Thresholds) amounts() []field[float64] {
	return []field[float64]{
		{"UploadBacklogItems", &t.UploadBacklogItems, 1000},
		{"TieringStaleness", &t.TieringStaleness, 3},
		{"TieringFailures", &t.TieringFailures, 1},
		{"AdviceBatchItems", &t.AdviceBatchItems, 5},
		{"AdviceMinBatches", &t.AdviceMinBatches, 10},
		{"HTTPMinRequests", &t.HTTPMinRequests, 20},
	}
}

// DefaultThresholds returns the defaults.
func DefaultThresholds() Thresholds { return Thresholds{}.withDefaults() }

func (t Thresholds) withDefaults() Thresholds {
	fill(t.durations())
	fill(t.ratios())
	fill(t.amounts())
	return t
}

func fill[T time.Duration | float64](fields []field[T]) {
	for _, f := range fields {
		if *f.value == 0 {
			*f.value = f.fallback
		}
	}
}

// Faster returns t with every duration divided by n, for a demo or a test that
// cannot wait: with 30, five minutes become ten seconds, and the 30 s of
// UploadLatency one. An n under 2 changes nothing.
func (t Thresholds) Faster(n int) Thresholds {
	t = t.withDefaults()
	for _, f := range t.durations() {
		if n > 1 && *f.value > 0 {
			*f.value = max(*f.value/time.Duration(n), time.Millisecond)
		}
	}
	return t
}

func (t Thresholds) validate() error {
	var errs []error
	for _, f := range t.durations() {
		if *f.value < time.Millisecond {
			errs = append(errs, fmt.Errorf("%s is %v, and must be at least 1ms", f.name, *f.value))
		}
	}
	for _, f := range t.ratios() {
		if v := *f.value; math.IsNaN(v) || v <= 0 || v >= 1 {
			errs = append(errs, fmt.Errorf("%s is %v, and must be over 0 and under 1 (0.05 is 5%%)", f.name, v))
		}
	}
	for _, f := range t.amounts() {
		if v := *f.value; math.IsNaN(v) || v <= 0 || math.IsInf(v, 1) {
			errs = append(errs, fmt.Errorf("%s is %v, and must be a positive number", f.name, v))
		}
	}
	return errors.Join(errs...)
}
