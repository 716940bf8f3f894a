package tiering

import (
	"math"
	"math/bits"
	"strconv"
)

// FromIcebergSummary reads the table's size and record count from the summary of
// an Iceberg snapshot: its total-files-size and total-records. One that is
// missing, malformed or negative is left unknown.
//
// total-records counts the rows of the data files, including those that position or
// equality deletes hide. With merge-on-read it is therefore above the number of rows
// that a query sees, until a compaction rewrites the files. If you know the number of
// live rows, set [Result.Records] yourself.
func FromIcebergSummary(summary map[string]string) Result {
	read := func(key string) *int64 {
		n, err := strconv.ParseInt(summary[key], 10, 64)
		if err != nil {
			return nil
		}
		return statistic(n).pointer()
	}
	return Result{Bytes: read("total-files-size"), Records: read("total-records")}
}

// Totals keeps a lake table's size and record count from the files that each
// commit adds and deletes, as Paimon's manifest entries list them, so that only
// the new entries need be read.
//
// The zero value is an empty table. For one that has data, start with one Add of
// its known totals, or one pass over its manifests. Totals is a plain value, not
// safe for concurrent use: change a copy, and keep it once the commit succeeds. If
// tables move between workers, store the totals with the commit.
type Totals struct{ bytes, records runningTotal }

// Add counts a file that entered the table. A negative argument is unknown, and
// leaves that total unknown for good.
func (t *Totals) Add(bytes, records int64) {
	t.bytes.change(bytes, +1)
	t.records.change(records, +1)
}

// Delete counts a file that left the table. It reads its arguments as Add does,
// and the order of the calls does not matter.
func (t *Totals) Delete(bytes, records int64) {
	t.bytes.change(bytes, -1)
	t.records.change(records, -1)
}

// Result returns the totals. One that is below zero, because more was deleted
// than added, is unknown.
func (t *Totals) Result() Result {
	return Result{Bytes: t.bytes.value().pointer(), Records: t.records.value().pointer()}
}

type runningTotal struct {
	sum     wideSum
	spoiled bool
}

func (r *runningTotal) change(n, sign int64) {
	if n < 0 {
		r.spoiled = true
		return
	}
	r.sum.add(sign * n)
}

func (r *runningTotal) value() statistic {
	if r.spoiled {
		return unknown
	}
	return r.sum.value()
}

// statistic is an amount, or unknown if it is negative.
type statistic int64

const unknown statistic = -1

func (s statistic) known() bool { return s >= 0 }

func (s statistic) pointer() *int64 {
	if !s.known() {
		return nil
	}
	return new(int64(s))
}

// updated returns *p if that is known, else s.
func (s statistic) updated(p *int64) statistic {
	if p == nil || *p < 0 {
		return s
	}
	return statistic(*p)
}

// wideSum has 128 bits, so a sum that passes MaxInt64 is exact again once it falls back.
type wideSum struct{ high, low uint64 }

func (w *wideSum) add(n int64) {
	var carry uint64
	w.low, carry = bits.Add64(w.low, uint64(n), 0) //nolint:gosec // Two's complement is meant.
	w.high += uint64(n>>63) + carry                //nolint:gosec // As above.
}

// value stops at MaxInt64, and is unknown below zero.
func (w *wideSum) value() statistic {
	switch {
	case w.high > math.MaxInt64:
		return unknown
	case w.high > 0 || w.low > math.MaxInt64:
		return math.MaxInt64
	}
	return statistic(w.low)
}
