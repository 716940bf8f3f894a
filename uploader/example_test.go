package uploader_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path"
	"time"

	"github.com/weir/weir/uploader"
)

func Example() {
	ctx := context.Background()
	sink := uploader.SinkFunc(func(_ context.Context, b uploader.Batch) error {
		for item := range b.Items() {
			fmt.Printf("storing %s\n", item)
		}
		return nil
	})
	up, err := uploader.New("events", sink, uploader.WithMaxBatchItems(2), uploader.WithMaxDelay(time.Minute))
	if err != nil {
		log.Fatal(err)
	}

	var last uploader.Receipt
	for _, event := range []string{"ordered", "paid"} {
		if last, err = up.Submit(ctx, []byte(event)); err != nil {
			log.Fatal(err)
		}
	}
	location, err := last.Wait(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("offset", location.Offset, "length", location.Length)
	fmt.Println(up.Close(ctx))
	// Output:
	// storing ordered
	// storing paid
	// offset 7 length 4
	// <nil>
}

func ExampleWithOrdered() {
	ctx := context.Background()
	errRevoked := errors.New("access revoked")
	sink := uploader.SinkFunc(func(context.Context, uploader.Batch) error { return uploader.Permanent(errRevoked) })
	wal, err := uploader.New("wal", sink, uploader.WithOrdered())
	if err != nil {
		log.Fatal(err)
	}

	if receipt, err := wal.Submit(ctx, []byte("entry 1")); err == nil {
		_, err = receipt.Wait(ctx)
		fmt.Println("entry 1 failed:", errors.Is(err, errRevoked))
	}
	_, err = wal.Submit(ctx, []byte("entry 2"))
	fmt.Println("entry 2 refused:", errors.Is(err, uploader.ErrClosed))
	fmt.Println("Close says why:", errors.Is(wal.Close(ctx), errRevoked))
	// Output:
	// entry 1 failed: true
	// entry 2 refused: true
	// Close says why: true
}

func ExampleNewMetrics() {
	metrics, err := uploader.NewMetrics("changelog")
	if err != nil {
		log.Fatal(err)
	}
	defer metrics.Close()
	put := func(data []byte) error {
		_, err := fmt.Printf("storing %d bytes\n", len(data))
		return err
	}

	// As it goes:
	data := []byte("two items")
	upload := metrics.Start(2, int64(len(data)))
	for range 3 {
		attempt := upload.StartAttempt()
		err = put(data)
		attempt.End(err)
		if err == nil {
			break
		}
	}
	upload.End(err)

	// Or afterwards, in one call:
	metrics.RecordSuccess(40, 4096, 120*time.Millisecond, 2, 2)
	metrics.RecordFailure(40, 4096, 3, context.DeadlineExceeded)
	// Output: storing 9 bytes
}

func ExampleUploader_SubmitTo() {
	ctx := context.Background()
	sink := uploader.SinkFunc(func(_ context.Context, b uploader.Batch) error {
		fmt.Printf("%s/*%s: %q\n", b.Partition, path.Ext(b.ID), b.Data) // a real sink stores b.Data at b.ID
		return nil
	})
	up, err := uploader.New("lake", sink, uploader.WithIDSuffix(".csv"), uploader.WithMaxDelay(time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range []struct{ table, line string }{{"orders", "17,paid\n"}, {"users", "4,ada\n"}, {"orders", "18,sent\n"}} {
		if _, err := up.SubmitTo(ctx, row.table+"/dt=2026-12-25", []byte(row.line)); err != nil {
			log.Fatal(err)
		}
	}
	if err := up.Close(ctx); err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// orders/dt=2026-12-25/*.csv: "17,paid\n18,sent\n"
	// users/dt=2026-12-25/*.csv: "4,ada\n"
}
