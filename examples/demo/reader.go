package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/semconv"
)

const (
	readers      = 64
	readEvery    = 10 * time.Millisecond
	readLimit    = 512 << 10
	readEstimate = 64 << 10
	maxFileBytes = 1 << 20 // the rest of a larger file is left unread
	maxFiles     = 100_000
)

type fileRead struct {
	Outcome string `values:"read,unreadable"`
}

var filesRead = instrument.CounterBy[fileRead](instrument.NewScope("demo"), semconv.Metric{
	Name: "demo.files", Unit: "{file}", Description: "Files that the demo tried to read.",
})

// listFiles returns the regular files below dir that can be seen.
func listFiles(dir string) ([]string, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, err
	}
	var files []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, filepath.Join(dir, name))
		}
		if len(files) == maxFiles {
			return fs.SkipAll
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no files", dir)
	}
	return files, err
}

// progress is how far the demo has come, over all its runs in one folder.
type progress struct{ Files, Bytes int64 }

// reader reads the files over and over, and submits each to its table's partition.
type reader struct {
	pipeline *pipeline
	files    []string
	complain sync.Once

	mu   sync.Mutex
	done progress
}

func newReader(p *pipeline, files []string, resumed progress) *reader {
	return &reader{pipeline: p, files: files, done: resumed}
}

func (r *reader) progress() progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.done
}

func (r *reader) run(ctx context.Context) {
	paths := make(chan string)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(paths)
	for range readers {
		wg.Go(func() {
			for path := range paths {
				if err := r.ship(ctx, path); err != nil && ctx.Err() == nil {
					r.complain.Do(func() { r.pipeline.console.say("%v (more such errors show only in the metrics)", err) })
				}
			}
		})
	}
	pace := time.Tick(readEvery)
	for next := r.progress().Files; ; next++ {
		select {
		case paths <- r.files[next%int64(len(r.files))]:
			<-pace
		case <-ctx.Done():
			return
		}
	}
}

// ship holds a permit for as long as the file's bytes are in memory, which is until they are stored.
func (r *reader) ship(ctx context.Context, path string) error {
	permit, err := r.pipeline.reads.Acquire(ctx, readEstimate)
	if err != nil {
		return err
	}
	if !r.pipeline.has(leak) {
		defer permit.Release()
	}
	record, size, err := readRecord(path)
	if err != nil {
		filesRead.With(fileRead{Outcome: "unreadable"}).Inc()
		return err
	}
	filesRead.With(fileRead{Outcome: "read"}).Inc()
	permit.Resize(int64(len(record)))
	r.mu.Lock()
	r.done.Files++
	r.done.Bytes += size
	r.mu.Unlock()

	receipt, err := r.pipeline.uploads.SubmitTo(ctx, tableOf(size), record)
	if err == nil {
		_, err = receipt.Wait(ctx)
	}
	return err
}

// readRecord returns the file as one tar entry, so that records end to end are an archive.
func readRecord(path string) (record []byte, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes))
	if err != nil {
		return nil, 0, err
	}
	var entry bytes.Buffer
	w := tar.NewWriter(&entry)
	if err := w.WriteHeader(&tar.Header{Name: filepath.Base(path), Size: int64(len(content)), Mode: 0o644}); err != nil {
		return nil, 0, err
	}
	_, err = w.Write(content)
	if err = errors.Join(err, w.Flush()); err != nil {
		return nil, 0, err
	}
	return entry.Bytes(), int64(len(content)), nil
}
