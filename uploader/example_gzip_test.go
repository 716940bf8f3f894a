package uploader_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/weir/weir/uploader"
	"github.com/weir/weir/uploader/filesink"
)

// gzipSink compresses each batch on its way to another sink. Embedding that sink
// keeps its Discard method.
type gzipSink struct{ uploader.Discarder }

func (s gzipSink) Put(ctx context.Context, b uploader.Batch) error {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(b.Data)
	if err = errors.Join(err, w.Close()); err != nil {
		return err
	}
	// A new Batch, because the boundaries of b's items do not apply to the compressed data.
	return s.Discarder.Put(ctx, uploader.Batch{ID: b.ID, Partition: b.Partition, Attempt: b.Attempt, Data: packed.Bytes()})
}

// A sink that wraps another can compress. A Location then refers to the data
// before compression, as do the uploader's limits and metrics.
func ExampleSink_gzip() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "lake"))
	defer os.RemoveAll(dir)
	files := must(filesink.New(dir))
	up := must(uploader.New("lake", gzipSink{files}, uploader.WithIDSuffix(".jsonl.gz")))

	receipt := must(up.SubmitTo(ctx, "orders", []byte(`{"order":17}`+"\n")))
	at := must(receipt.Wait(ctx))
	if err := up.Close(ctx); err != nil {
		panic(err)
	}

	stored := must(os.ReadFile(files.Path(at.BatchID)))
	data := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(stored)))))
	fmt.Printf("%s/*%s has %s", path.Dir(at.BatchID), path.Ext(at.BatchID), data[at.Offset:][:at.Length])
	// Output: orders/*.gz has {"order":17}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
