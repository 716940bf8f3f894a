package exposition

import (
	"bytes"
	"io"
	"sync"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// flushSize is how much of a response is held before it is written.
const flushSize = 64 << 10

// output is a buffer that its users append to directly.
type output struct {
	to  io.Writer
	buf []byte
	err error
}

var buffers = sync.Pool{New: func() any { return new([2 * flushSize]byte) }}

// flush writes the buffer if it has at least size bytes. It reports whether the client still reads.
func (o *output) flush(size int) bool {
	if len(o.buf) >= size {
		if o.err == nil {
			_, o.err = o.to.Write(o.buf)
		}
		o.buf = o.buf[:0]
	}
	return o.err == nil
}

// write writes the snapshot, and returns the first error of w.
func (s *Snapshot) write(w io.Writer, format expfmt.Format) error {
	room := buffers.Get().(*[2 * flushSize]byte)
	defer buffers.Put(room)
	var found problems
	defer func() { s.exposer.report(found) }()
	out, typ := &output{to: w, buf: room[:0]}, format.FormatType()
	text := textWriter{output: out, openMetrics: typ == expfmt.TypeOpenMetrics, found: &found}
	wire, isText := wireWriter{output: out, converter: s.exposer.converter}, text.openMetrics || typ == expfmt.TypeTextPlain
	for i := range s.entries {
		switch e := &s.entries[i]; {
		case isText && e.own != nil:
			text.family(e)
		case isText:
			text.gathered(e)
		case typ == expfmt.TypeProtoDelim && e.own != nil:
			wire.family(e.own)
		default: // a gathered family as protobuf, or one of protobuf's forms for people to read
			buf := bytes.NewBuffer(out.buf)
			// The names are escaped already. Nothing else can fail, since these messages have no required fields.
			_ = expfmt.NewEncoder(buf, format.WithEscapingScheme(model.NoEscaping)).Encode(s.messageOf(e))
			out.buf = buf.Bytes()
		}
		if !out.flush(flushSize) {
			return out.err
		}
	}
	if text.openMetrics {
		out.buf = append(out.buf, "# EOF\n"...)
	}
	out.flush(1)
	return out.err
}
