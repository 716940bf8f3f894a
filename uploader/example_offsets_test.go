package uploader_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/uploader"
)

// message is what a source such as a Kafka partition delivers.
type message struct {
	offset int64
	table  string
	value  []byte
}

// ingest uploads messages until the channel is closed. It commits an offset only
// when that message and all before it are stored, so a restart loses nothing.
func ingest(ctx context.Context, up *uploader.Uploader, messages <-chan message, commit func(offset int64)) error {
	type upload struct {
		offset  int64
		receipt uploader.Receipt
	}
	var pending []upload // oldest first
	for messages != nil || len(pending) > 0 {
		var oldestDone <-chan struct{} // nil, and so never ready, while nothing is pending
		if len(pending) > 0 {
			oldestDone = pending[0].receipt.Done()
		}
		select {
		case m, ok := <-messages:
			if !ok {
				messages = nil
				continue
			}
			receipt, err := up.SubmitTo(ctx, m.table, m.value)
			if err != nil {
				return err
			}
			pending = append(pending, upload{m.offset, receipt})
		case <-oldestDone:
			if _, err := pending[0].receipt.Wait(ctx); err != nil {
				return fmt.Errorf("offset %d: %w", pending[0].offset, err)
			}
			commit(pending[0].offset)
			pending = pending[1:]
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// One goroutine commits a source's offsets in order, while the batches of its
// tables are stored in any order. Here the table "audit" cannot be written, so
// offset 3 is not committed even if its message is stored.
func ExampleReceipt_Done() {
	ctx := context.Background()
	errDenied := errors.New("access denied")
	up, err := uploader.New("lake", uploader.SinkFunc(func(_ context.Context, b uploader.Batch) error {
		if b.Partition == "audit" {
			return uploader.Permanent(errDenied)
		}
		return nil
	}), uploader.WithMaxDelay(5*time.Millisecond))
	if err != nil {
		fmt.Println(err)
		return
	}

	messages := make(chan message, 4)
	for offset, table := range []string{"orders", "users", "audit", "orders"} {
		messages <- message{int64(offset), table, []byte("a row\n")}
	}
	close(messages)
	err = ingest(ctx, up, messages, func(offset int64) { fmt.Println("committed", offset) })
	err = errors.Join(err, up.Close(ctx))
	fmt.Println("denied:", errors.Is(err, errDenied))
	// Output:
	// committed 0
	// committed 1
	// denied: true
}
