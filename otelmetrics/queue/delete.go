package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/weir/weir/internal/broker"
)

// Deletion selects stored samples. Names and values are matched whole and as
// text, and are spelled as the storage spells them: for Prometheus,
// jobs_done_total rather than jobs.done, and job rather than service.name.
type Deletion struct {
	// Start and End are both included. A zero Start is the beginning of time.
	// An End that is zero or in the future becomes the time of publication.
	Start, End time.Time
	// Metrics selects the series that have any of these names.
	Metrics []string
	// Attributes selects, of those, the series that have all these values.
	Attributes map[string]string
	// All selects every series. It must be set if, and only if, Metrics and Attributes are empty.
	All bool
}

// Delete publishes d to every partition, and returns it with its end fixed. Each
// writer that can delete does so after it has written what was published before.
// If Delete fails, some partitions may have the message; publishing the returned
// Deletion again is harmless.
func Delete(ctx context.Context, q Queue, d Deletion) (Deletion, error) {
	if now := time.Now().UTC(); d.End.IsZero() || d.End.After(now) {
		d.End = now
	}
	if err := broker.Deletion(d).Check(); err != nil {
		return d, describe(err)
	}
	data, err := json.Marshal(broker.Deletion(d))
	if err != nil {
		return d, describe(err)
	}
	driver := broker.DriverOf(q)
	if limit := driver.MaxMessageBytes(); len(data) > limit {
		return d, fmt.Errorf("queue: the deletion takes %d bytes, over the message limit of %d", len(data), limit)
	}
	for partition := range driver.Partitions() {
		if err := driver.Publish(ctx, partition, broker.Message{Kind: broker.KindDelete, Data: data}); err != nil {
			return d, fmt.Errorf("queue: the deletion reached %d of %d partitions: %w", partition, driver.Partitions(), err)
		}
	}
	return d, nil
}
