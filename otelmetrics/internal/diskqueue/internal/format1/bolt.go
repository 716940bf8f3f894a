package format1

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"slices"
)

// The layout of a bbolt file, whose numbers are in the machine's byte order.
const (
	boltMagic = 0xED0CDAED

	pageHeaderBytes   = 16 // number (8), kind (2), count of elements (2), count of further pages (4)
	elementBytes      = 16
	bucketHeaderBytes = 16 // root page (8), sequence (8)
	metaBytes         = 64

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketValue  = 0x01

	minPageBytes = 512
	maxPageBytes = 64 << 10
	maxKeyBytes  = 256

	readAheadBytes = 16 << 10
)

var native = binary.NativeEndian

// boltFile reads a bbolt file by plain reads, and checks every number that it finds.
// bbolt itself maps the file and trusts its pages, so that damage kills the process.
type boltFile struct {
	reader io.ReaderAt
	size   int64
	meta
	// taken has the pages that are free or were already read. A sound tree leads to neither.
	taken map[uint64]bool
	// allowance is the number of bytes left to read. It ends a walk through elements that overlap.
	allowance int64
	buffer    []byte
	buffered  int64 // the offset of what buffer has
}

type meta struct {
	pageBytes                 int64
	root, freelist, pages, tx uint64
}

// value is the place of one value in the file.
type value struct {
	offset, size int64
	isBucket     bool
}

// bucket is the place of a bucket's top page.
type bucket struct {
	offset   int64
	sequence uint64
}

func openBolt(r io.ReaderAt, size int64) (*boltFile, error) {
	f := &boltFile{reader: r, size: size, taken: map[uint64]bool{}, allowance: 4 * size}
	first, firstSound := f.readMeta(0)
	var second meta
	var secondSound bool
	for offset := int64(minPageBytes); offset <= maxPageBytes && !secondSound; offset *= 2 {
		second, secondSound = f.readMeta(offset)
	}
	switch {
	case !firstSound && !secondSound:
		return nil, errors.New("not a bbolt database")
	case !firstSound || secondSound && second.tx > first.tx:
		f.meta = second
	default:
		f.meta = first
	}
	f.takeFreePages()
	return f, nil
}

func (f *boltFile) readMeta(page int64) (m meta, sound bool) {
	b, err := f.read(page+pageHeaderBytes, metaBytes)
	if err != nil {
		return m, false
	}
	sum := fnv.New64a()
	_, _ = sum.Write(b[:56]) // never fails
	m = meta{
		pageBytes: int64(native.Uint32(b[8:])), root: native.Uint64(b[16:]),
		freelist: native.Uint64(b[32:]), pages: native.Uint64(b[40:]), tx: native.Uint64(b[48:]),
	}
	return m, native.Uint32(b) == boltMagic && native.Uint64(b[56:]) == sum.Sum64() && m.pageBytes >= minPageBytes && m.pageBytes <= maxPageBytes
}

// takeFreePages ignores a list that it cannot read: nothing will be written to the free pages.
func (f *boltFile) takeFreePages() {
	offset, err := f.takePage(f.freelist)
	if err != nil {
		return
	}
	header, err := f.read(offset, pageHeaderBytes+8)
	if err != nil || native.Uint16(header[8:]) != freelistPage {
		return
	}
	offset += pageHeaderBytes
	count := int64(native.Uint16(header[10:]))
	if count == 0xFFFF { // the real count comes first
		count, offset = int64(native.Uint64(header[pageHeaderBytes:])&0xFFFFFFFF), offset+8
	}
	list, _ := f.read(offset, 8*count)
	for ; len(list) > 0; list = list[8:] {
		f.taken[native.Uint64(list)] = true
	}
}

// wholePages is the number of pages that the file really has.
func (f *boltFile) wholePages() uint64 { return uint64(max(f.size/f.pageBytes, 0)) }

func (f *boltFile) takePage(id uint64) (offset int64, err error) {
	if id < 2 || id > f.wholePages() || f.taken[id] {
		return 0, fmt.Errorf("page %d is missing, free or used twice", id)
	}
	f.taken[id] = true
	return int64(id) * f.pageBytes, nil //nolint:gosec // id is within the file
}

// read returns bytes that last until the next read.
func (f *boltFile) read(offset, size int64) ([]byte, error) {
	if size > maxRecordBytes || size > f.allowance || offset+size > f.size {
		return nil, fmt.Errorf("%d bytes at %d are out of bounds", size, offset)
	}
	f.allowance -= size
	if offset < f.buffered || offset+size > f.buffered+int64(len(f.buffer)) {
		wanted := int(max(size, readAheadBytes))
		f.buffer = slices.Grow(f.buffer[:0], wanted)
		n, err := f.reader.ReadAt(f.buffer[:wanted], offset)
		if f.buffer, f.buffered = f.buffer[:n], offset; int64(n) < size {
			return nil, err
		}
	}
	return f.buffer[offset-f.buffered:][:size], nil
}

func (f *boltFile) rootBucket() (bucket, error) {
	offset, err := f.takePage(f.root)
	return bucket{offset: offset}, err
}

func (f *boltFile) bucket(v value) (bucket, error) {
	if !v.isBucket {
		return bucket{}, errors.New("a bucket is missing")
	}
	header, err := f.read(v.offset, bucketHeaderBytes)
	if err != nil {
		return bucket{}, err
	}
	b := bucket{offset: v.offset + bucketHeaderBytes, sequence: native.Uint64(header[8:])}
	if root := native.Uint64(header); root != 0 { // otherwise the page follows the header
		b.offset, err = f.takePage(root)
	}
	return b, err
}

// children returns what it could read of a small bucket.
func (f *boltFile) children(v value) (map[string]value, error) {
	b, err := f.bucket(v)
	if err != nil {
		return nil, err
	}
	return f.list(b)
}

func (f *boltFile) list(b bucket) (map[string]value, error) {
	values := map[string]value{}
	return values, f.walk(b.offset, func(key string, v value) { values[key] = v })
}

// walk visits every value that it can reach from a page, in order, and returns the first damage.
func (f *boltFile) walk(page int64, visit func(key string, v value)) (damage error) {
	header, err := f.read(page, pageHeaderBytes)
	if err != nil {
		return err
	}
	kind, count := native.Uint16(header[8:]), int64(native.Uint16(header[10:]))
	if kind != branchPage && kind != leafPage {
		return fmt.Errorf("the page at %d is of an unknown kind", page)
	}
	for i := range count {
		offset := page + pageHeaderBytes + i*elementBytes
		element, err := f.read(offset, elementBytes)
		if err != nil {
			return err
		}
		if kind == leafPage {
			err = f.visitLeaf(offset, element, visit)
		} else if offset, err = f.takePage(native.Uint64(element[8:])); err == nil {
			err = f.walk(offset, visit)
		}
		if damage == nil {
			damage = err
		}
	}
	return damage
}

func (f *boltFile) visitLeaf(offset int64, element []byte, visit func(key string, v value)) error {
	keyOffset, keySize := offset+int64(native.Uint32(element[4:])), int64(native.Uint32(element[8:]))
	v := value{offset: keyOffset + keySize, size: int64(native.Uint32(element[12:])), isBucket: native.Uint32(element)&bucketValue != 0}
	if keySize == 0 || keySize > maxKeyBytes {
		return fmt.Errorf("the key at %d has %d bytes", keyOffset, keySize)
	}
	key, err := f.read(keyOffset, keySize)
	if err == nil {
		visit(string(key), v)
	}
	return err
}
