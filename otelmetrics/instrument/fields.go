package instrument

import (
	"reflect"
	"strconv"
	"unsafe"

	"github.com/weir/weir/otelmetrics/internal/cells"
)

// fields reads a family's struct as the values of a Vec. It goes by offsets,
// because reflection at each call would cost more than the lookup itself.
type fields []field

type field struct {
	offset uintptr
	kind   reflect.Kind
}

// digits has room for any 64-bit integer.
type digits [20]byte

// The values of a lookup stay on the stack. Clearing room for many takes time, so a small struct gets little.
const few, many = 4, 32

// readUsual reads a few strings and small ints, and reports whether that is all. It is short enough to be inlined.
func (all fields) readUsual(p unsafe.Pointer, values *[few]string) bool {
	for i, f := range all {
		switch p := unsafe.Add(p, f.offset); { //nolint:gosec // The offset is from reflect.
		case i >= few:
			return false
		case f.kind == reflect.String:
			values[i] = *(*string)(p)
		case f.kind == reflect.Int && *(*uint)(p) < uint(len(smallNumbers)):
			values[i] = smallNumbers[*(*uint)(p)]
		default:
			return false
		}
	}
	return true
}

// find is the lookup for any other struct. The loop is repeated, since a helper
// that filled a slice would move the digits to the heap.
func (all fields) find(x *cells.Index, p unsafe.Pointer) cells.Cell {
	if len(all) <= few {
		var values [few]string
		var room [few]digits
		for i, f := range all {
			values[i] = f.text(p, &room[i])
		}
		return x.Find(values[:len(all)])
	}
	if len(all) > many {
		return nil
	}
	var values [many]string
	var room [many]digits
	for i, f := range all {
		values[i] = f.text(p, &room[i])
	}
	return x.Find(values[:len(all)])
}

// appendValues appends the values of the struct at p. Only a large number allocates.
func (all fields) appendValues(values []string, p unsafe.Pointer) []string {
	for _, f := range all {
		values = append(values, f.text(p, nil))
	}
	return values
}

// text returns the field of the struct at p. A large number is written to room, unless that is nil.
func (f field) text(p unsafe.Pointer, room *digits) string {
	var n int64
	var u uint64
	switch p = unsafe.Add(p, f.offset); f.kind { //nolint:gosec // The offset is from reflect.
	case reflect.String:
		return *(*string)(p)
	case reflect.Bool:
		return strconv.FormatBool(*(*bool)(p))
	case reflect.Int:
		n = int64(*(*int)(p))
	case reflect.Int8:
		n = int64(*(*int8)(p))
	case reflect.Int16:
		n = int64(*(*int16)(p))
	case reflect.Int32:
		n = int64(*(*int32)(p))
	case reflect.Int64:
		n = *(*int64)(p)
	case reflect.Uint8:
		u = uint64(*(*uint8)(p))
	case reflect.Uint16:
		u = uint64(*(*uint16)(p))
	case reflect.Uint32:
		u = uint64(*(*uint32)(p))
	case reflect.Uint64:
		u = *(*uint64)(p)
	default: // uint and uintptr
		u = uint64(*(*uint)(p))
	}
	if u |= uint64(n); u < uint64(len(smallNumbers)) { //nolint:gosec // A negative n becomes large, as it should.
		return smallNumbers[u]
	}
	var text []byte
	if room != nil {
		text = room[:0]
	}
	if n < 0 {
		text = strconv.AppendInt(text, n, 10)
	} else {
		text = strconv.AppendUint(text, u, 10)
	}
	return unsafe.String(unsafe.SliceData(text), len(text)) //nolint:gosec // The bytes are not written again.
}

// smallNumbers saves formatting the usual numbers, such as status codes.
var smallNumbers = func() (all [600]string) {
	for i := range all {
		all[i] = strconv.Itoa(i)
	}
	return all
}()
