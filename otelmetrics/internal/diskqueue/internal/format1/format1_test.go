package format1_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/weir/weir/otelmetrics/internal/diskqueue/disktest"
	"github.com/weir/weir/otelmetrics/internal/diskqueue/internal/format1"
)

// FuzzRead overwrites two places of a sound file, and cuts it short. Whatever the
// reader then returns must be sound and in order, and a loss must not go unnoticed.
func FuzzRead(f *testing.F) {
	var messages [][]byte
	for i, size := range []int{10, 2000, 10, 3000, 33_000, 2000, 10} {
		messages = append(messages, fmt.Appendf(nil, "%d%*s.", i, size, ""))
	}
	const committed = 2
	good := bytes.TrimRight(disktest.Format1(f, messages, committed), "\x00")
	good = append(good, make([]byte, -len(good)&4095)...)
	for page := range uint8(20) {
		f.Add(page, uint16(page)*2, []byte{0xFF}, page+1, uint16(8), []byte{1}, uint16(0))
	}
	f.Fuzz(func(t *testing.T, page1 uint8, offset1 uint16, patch1 []byte, page2 uint8, offset2 uint16, patch2 []byte, cut uint16) {
		file := bytes.Clone(good)
		copy(file[(int(page1)*4096+int(offset1))%len(file):], patch1)
		copy(file[(int(page2)*4096+int(offset2))%len(file):], patch2)
		file = file[:max(len(file)-int(cut), 0)]
		got := format1.Read(bytes.NewReader(file), int64(len(file)))
		for _, l := range got.Logs {
			var previous uint64
			for _, r := range l.Records {
				content, sound := format1.Unseal(file[r.Offset:][:r.Size])
				if !sound || !slices.ContainsFunc(messages, func(m []byte) bool { return bytes.HasSuffix(content, m) }) {
					t.Errorf("%+v is not one of the messages", r)
				}
				if r.Sequence <= previous || r.Sequence > l.Last {
					t.Errorf("record %d follows %d, in a log that ends at %d", r.Sequence, previous, l.Last)
				}
				previous = r.Sequence
			}
		}
		if got.Format <= 1 && got.Damage == nil && (len(got.Logs) != 2 || len(got.Logs[0].Records) != len(messages)-committed) {
			t.Errorf("found no damage, and only %+v", got.Logs)
		}
	})
}
