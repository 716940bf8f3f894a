package boltstats

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"

	"go.etcd.io/bbolt"

	"github.com/weir/weir/internal/report"
)

// stepsPerTx bounds how long a count holds a transaction. Bucket.Stats is
// quicker in all, but can neither pause nor be cancelled.
const stepsPerTx = 1000

type countingSource struct {
	source
	buckets []*bucket
}

type bucket struct {
	path            []string
	reportedMissing atomic.Bool
}

func (b *bucket) open(tx *bbolt.Tx) *bbolt.Bucket {
	found := tx.Bucket([]byte(b.path[0]))
	for _, name := range b.path[1:] {
		if found != nil {
			found = found.Bucket([]byte(name))
		}
	}
	return found
}

func (s countingSource) CountOwned(ctx context.Context) (int64, error) {
	var total int64
	for _, b := range s.buckets {
		keys, err := s.count(ctx, b)
		if err != nil {
			return 0, fmt.Errorf("boltstats: bucket %q: %w", b.path, err)
		}
		total += keys
	}
	return total, nil
}

func (s countingSource) count(ctx context.Context, b *bucket) (int64, error) {
	var w walk
	var resume position
	for {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		missing := false
		if err := s.db.View(func(tx *bbolt.Tx) error {
			found := b.open(tx)
			if missing = found == nil; !missing {
				w.steps = stepsPerTx
				resume = w.advance(found, resume)
			}
			return nil
		}); err != nil {
			return 0, err
		}
		if missing {
			if b.reportedMissing.CompareAndSwap(false, true) {
				report.Handle(fmt.Errorf("boltstats: %s has no bucket %q, so it counts as empty", s.path, b.path))
			}
			return 0, nil
		}
		if resume == nil {
			return w.keys, nil
		}
	}
}

// position is where a walk resumes: the names of the nested buckets that it is in, followed by the next key.
type position [][]byte

type walk struct {
	keys  int64
	steps int // left in this transaction
}

// advance counts from a position, or from the start if that is empty. It returns
// where it ran out of steps, or nil at the end of b.
func (w *walk) advance(b *bbolt.Bucket, from position) position {
	cursor := b.Cursor()
	var key, value []byte
	if len(from) == 0 {
		key, value = cursor.First()
	} else {
		key, value = cursor.Seek(from[0])
	}
	for ; key != nil; key, value = cursor.Next() {
		var inside position
		switch {
		case len(from) > 1 && bytes.Equal(key, from[0]):
			inside = from[1:] // re-entering a bucket costs no step, so a walk makes progress at any depth
		case w.steps == 0:
			return position{bytes.Clone(key)}
		default:
			w.steps--
		}
		var nested *bbolt.Bucket
		if value == nil {
			nested = b.Bucket(key)
		}
		if nested == nil {
			w.keys++
		} else if rest := w.advance(nested, inside); rest != nil {
			return append(position{bytes.Clone(key)}, rest...)
		}
	}
	return nil
}
