package uploader

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/internal/component"
)

const (
	defaultMaxBatchBytes    = 10 << 20
	defaultMaxInFlightBytes = 100 << 20
)

type config struct {
	component.Config
	maxDelay                 time.Duration
	maxBatchBytes            int64 // 0 until it is set or resolved, as is maxInFlightBytes
	maxInFlightBytes         int64
	maxBatchItems            int
	workers, maxAttempts     int
	attemptTimeout           time.Duration
	firstBackoff, maxBackoff time.Duration
	ordered                  bool
	idSuffix                 string

	uploaderOnly []string // the options given that NewMetrics has no use for
	err          error
}

// Option configures an [Uploader]. [NewMetrics] takes only [WithMeterProvider] and [WithAttributes].
type Option interface{ apply(*config) }

type optionFunc func(*config)

func (f optionFunc) apply(c *config) { f(c) }

// setting is an option of the uploader alone, whose value may not be below least.
func setting[T ~int | ~int64](name string, value, least T, field func(*config) *T) Option {
	return optionFunc(func(c *config) {
		c.uploaderOnly = append(c.uploaderOnly, name)
		if value < least {
			c.err = errors.Join(c.err, fmt.Errorf("%s is %v, but must be at least %v", name, value, least))
			return
		}
		*field(c) = value
	})
}

// WithMaxDelay sets how long after its first item a batch closes. The default
// is 10 ms. With 0, each item is a batch. Once an uploader has partitions, a batch
// that must then wait for a worker goes on taking items until it gets one, so a
// slow sink gets larger batches and not more of them.
func WithMaxDelay(d time.Duration) Option {
	return setting("WithMaxDelay", d, 0, func(c *config) *time.Duration { return &c.maxDelay })
}

// WithMaxBatchBytes sets the size that a batch never exceeds, except that a
// larger item goes alone. The default is 10 MiB, or the in-flight limit if that is less.
func WithMaxBatchBytes(n int64) Option {
	return setting("WithMaxBatchBytes", n, 1, func(c *config) *int64 { return &c.maxBatchBytes })
}

// WithMaxBatchItems sets the number of items at which a batch closes. The default, 0, is no bound.
func WithMaxBatchItems(n int) Option {
	return setting("WithMaxBatchItems", n, 0, func(c *config) *int { return &c.maxBatchItems })
}

// WithMaxInFlightBytes limits the bytes that are accepted and have no outcome
// yet. At the limit, all open batches are due at once. The default is 100 MiB, or
// the largest batch if that is more. Setting it below [WithMaxBatchBytes] is an error.
//
// The uploader's memory has a budget of twice the limit plus 128 KiB. That also covers
// spare buffer capacity, about a byte for each small item, 768 bytes and the partition's
// name for each batch, and what stragglers hold. Tiny items or tiny batches can use it
// up, and Submit then blocks before the payload reaches its limit.
func WithMaxInFlightBytes(n int64) Option {
	return setting("WithMaxInFlightBytes", n, 1, func(c *config) *int64 { return &c.maxInFlightBytes })
}

// WithWorkers sets how many batches are uploaded at once. A batch keeps its
// worker between attempts. The default is 5.
func WithWorkers(n int) Option {
	return setting("WithWorkers", n, 1, func(c *config) *int { return &c.workers })
}

// WithMaxAttempts sets the attempts after which a batch is given up. The default
// is 8, which with the default backoff outlasts an outage of 45 s. With 0 a batch
// is retried until the context given to [Uploader.Close] ends.
func WithMaxAttempts(n int) Option {
	return setting("WithMaxAttempts", n, 0, func(c *config) *int { return &c.maxAttempts })
}

// WithAttemptTimeout sets the time after which an attempt has failed, whether
// or not the sink returns. The default is 30 s.
//
// A call that outlives its attempt is a straggler, and keeps its bytes while it runs.
// With four stragglers for each worker, attempts fail as timeouts without calling the sink.
func WithAttemptTimeout(d time.Duration) Option {
	return setting("WithAttemptTimeout", d, 1, func(c *config) *time.Duration { return &c.attemptTimeout })
}

// WithBackoff sets the pause between attempts. It starts at first and doubles,
// varies at random by up to a quarter, and never exceeds maximum. The defaults
// are 500 ms and 30 s. A first of 0 retries without a pause.
func WithBackoff(first, maximum time.Duration) Option {
	return optionFunc(func(c *config) {
		c.uploaderOnly = append(c.uploaderOnly, "WithBackoff")
		if first < 0 || maximum < first {
			c.err = errors.Join(c.err, fmt.Errorf("WithBackoff is (%v, %v), but needs 0 <= first <= maximum", first, maximum))
		}
		c.firstBackoff, c.maxBackoff = first, maximum
	})
}

// WithOrdered serves a write-ahead log. Batches are still stored side by side,
// but outcomes come in the order of submission. The first batch given up fails
// all later ones and closes the intake, and a [Discarder] is asked to remove
// those of them that it stored. By default batches are independent.
//
// The order spans all partitions, so a change of partition closes the open batch.
func WithOrdered() Option {
	return optionFunc(func(c *config) {
		c.uploaderOnly = append(c.uploaderOnly, "WithOrdered")
		c.ordered = true
	})
}

// WithIDSuffix ends each batch's ID, and so the name of its file or object, with
// a suffix such as ".jsonl". The suffix may have up to 219 bytes, and no slash,
// backslash or control character. The default is none.
func WithIDSuffix(suffix string) Option {
	return optionFunc(func(c *config) {
		c.uploaderOnly = append(c.uploaderOnly, "WithIDSuffix")
		if err := checkSuffix(suffix); err != nil {
			c.err = errors.Join(c.err, fmt.Errorf("WithIDSuffix(%.100q): %w", suffix, err))
		}
		c.idSuffix = suffix
	})
}

// WithMeterProvider sets the provider. The default, and nil, is the global one.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return optionFunc(func(c *config) { c.Provider = mp })
}

// WithAttributes adds attributes to every series.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	attributes = slices.Clone(attributes)
	return optionFunc(func(c *config) { c.Attributes = append(c.Attributes, attributes...) })
}

func newConfig(name string, opts []Option) (config, error) {
	c := config{
		maxDelay: 10 * time.Millisecond, workers: 5, maxAttempts: 8, attemptTimeout: 30 * time.Second,
		firstBackoff: 500 * time.Millisecond, maxBackoff: 30 * time.Second,
		err: component.CheckName(name),
	}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	if c.maxInFlightBytes == 0 {
		c.maxInFlightBytes = max(defaultMaxInFlightBytes, c.maxBatchBytes)
	}
	if c.maxBatchBytes == 0 {
		c.maxBatchBytes = min(defaultMaxBatchBytes, c.maxInFlightBytes)
	}
	if c.maxBatchBytes > c.maxInFlightBytes {
		c.err = errors.Join(c.err, fmt.Errorf("WithMaxBatchBytes (%d) is above WithMaxInFlightBytes (%d)", c.maxBatchBytes, c.maxInFlightBytes))
	}
	if c.maxDelay == 0 {
		c.maxBatchItems = 1
	}
	if c.err != nil {
		return c, fmt.Errorf("uploader: %w", c.err)
	}
	return c, nil
}
