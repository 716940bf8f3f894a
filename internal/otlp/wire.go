package otlp

import (
	"encoding/binary"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir/weir/internal/attrs"
)

// wire is protobuf that is being appended to. Every field number in OTLP's metrics
// is below 16, so a tag is one byte.
type wire []byte

func (w wire) tag(number byte, kind protowire.Type) wire { return append(w, number<<3|byte(kind)) } //nolint:gosec // A type has three bits.

// begin opens a nested message, and returns where its content starts.
func (w wire) begin(number byte) (_ wire, start int) {
	return append(w, number<<3|byte(protowire.BytesType), 0), len(w) + 2
}

// end writes the length of the message. Most are short enough for the one byte that begin left.
func (w wire) end(start int) wire {
	if size := len(w) - start; size < 0x80 {
		w[start-1] = byte(size) //nolint:gosec // It fits.
		return w
	}
	return w.endLong(start)
}

func (w wire) endLong(start int) wire {
	var room [binary.MaxVarintLen64]byte
	length := protowire.AppendVarint(room[:0], uint64(len(w)-start)) //nolint:gosec // It is positive.
	w = append(w, length[1:]...)
	copy(w[start-1+len(length):], w[start:])
	copy(w[start-1:], length)
	return w
}

func (w wire) varint(number byte, v uint64) wire {
	return protowire.AppendVarint(w.tag(number, protowire.VarintType), v)
}

func (w wire) fixed(number byte, v uint64) wire {
	return binary.LittleEndian.AppendUint64(w.tag(number, protowire.Fixed64Type), v)
}

func (w wire) double(number byte, v float64) wire { return w.fixed(number, math.Float64bits(v)) }

// raw appends text or bytes as they are, even if empty.
func (w wire) raw(number byte, s string) wire {
	if len(s) < 0x80 {
		return append(append(w, number<<3|byte(protowire.BytesType), byte(len(s))), s...) //nolint:gosec // It fits.
	}
	return protowire.AppendString(w.tag(number, protowire.BytesType), s)
}

// The methods below leave out a zero value, as proto3 does.

func (w wire) text(number byte, s string) wire {
	if s == "" {
		return w
	}
	return w.raw(number, attrs.RepairText(s))
}

func (w wire) bytes(number byte, b []byte) wire {
	if len(b) == 0 {
		return w
	}
	return protowire.AppendBytes(w.tag(number, protowire.BytesType), b)
}

func (w wire) count(number byte, n uint64) wire {
	if n == 0 {
		return w
	}
	return w.fixed(number, n)
}

func (w wire) float(number byte, v float64) wire { return w.count(number, math.Float64bits(v)) }

func (w wire) signed(number byte, n int32) wire {
	if n == 0 {
		return w
	}
	return w.varint(number, protowire.EncodeZigZag(int64(n)))
}

func (w wire) time(number byte, t time.Time) wire { return w.count(number, unixNano(t)) }

func unixNano(t time.Time) uint64 { return uint64(max(0, t.UnixNano())) } //nolint:gosec // It is not negative.

// packed appends a repeated field of numbers.
func packed[T uint64 | float64](w wire, number byte, values []T, add func([]byte, T) []byte) wire {
	if len(values) == 0 {
		return w
	}
	w, start := w.begin(number)
	for _, v := range values {
		w = add(w, v)
	}
	return w.end(start)
}

func appendDouble(b []byte, v float64) []byte { return protowire.AppendFixed64(b, math.Float64bits(v)) }
