// Package format1 reads a queue file of format 1, sound or damaged, and never writes to it.
//
// The file is a bbolt database with these buckets and keys. Numbers are 8 bytes, big-endian.
//
//	weir/format               "1"
//	weir/settings             sealed JSON: topic, partitions, max_bytes
//	<log>/bytes               sealed number: the size of its records
//	<log>/records/<number>    a record, or for a large one a bucket with the key "record"
//	<log>/positions/<name>    sealed number: the last that the subscriber committed
//
// A log is "partition.<n>" or "dead-letters". A sealed value follows its own
// CRC-32C. A record is sealed: its header as JSON, a line feed, and the data.
package format1

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/broker"
)

const (
	maxRecordBytes = 4 << 20
	// recordOverhead is what <log>/bytes counts for each record beside its own size.
	recordOverhead = 24
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("wrong checksum")
)

// File is what a file holds.
type File struct {
	// Format is 0 if the file does not say. Of a later format than 1 nothing else is read.
	Format int
	// Settings is zero if they could not be read.
	Settings Settings
	// Logs has the partitions, and then the dead letters. It is empty if the file holds no queue.
	Logs []Log
	// Damage is the first fault found, and Lost the number of records known to be lost.
	Damage error
	Lost   int64
}

// Settings are those of a topic.
type Settings struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	MaxBytes   int64  `json:"max_bytes"`
}

// Shape returns the size of the topic.
func (s Settings) Shape() broker.Shape {
	return broker.Shape{Partitions: s.Partitions, MaxBytes: s.MaxBytes}
}

// Log is one partition, or the dead letters.
type Log struct {
	// Records are sound, and their numbers rise to at most Last.
	Records   []Record
	Last      uint64
	Positions map[string]uint64
}

// Record is the place of a sealed record in the file.
type Record struct {
	Sequence     uint64
	Offset, Size int64
	Time         int64 // in Unix nanoseconds
}

// Read checks the whole file, and leaves out the records that are damaged or that its index no longer leads to.
func Read(r io.ReaderAt, size int64) File {
	var file File
	logs := file.readIndex(r, size)
	if file.Format > 1 {
		return File{Format: file.Format}
	}
	for _, l := range logs {
		file.Logs, file.Lost, file.Damage = append(file.Logs, l.Log), file.Lost+l.lost, cmp.Or(file.Damage, l.damage)
	}
	return file
}

// indexedLog is a log as far as the file's index leads to it.
type indexedLog struct {
	Log
	lost   int64
	damage error
}

func (file *File) readIndex(r io.ReaderAt, size int64) (logs []*indexedLog) {
	f, err := openBolt(r, size)
	if err != nil {
		file.Damage = err
		return nil
	}
	var buckets map[string]value
	root, err := f.rootBucket()
	if err == nil {
		buckets, err = f.list(root)
	}
	if f.pages > f.wholePages() {
		err = fmt.Errorf("it has %d of its %d pages", f.wholePages(), f.pages)
	}
	if len(buckets) == 0 && err == nil && f.tx <= 1 {
		return nil // the process that made the file ended before it stored anything
	}
	if file.Damage = cmp.Or(err, file.readSettings(f, buckets)); file.Format > 1 {
		return nil
	}
	partitions := file.Settings.Partitions
	if partitions == 0 {
		if _, ours := buckets["dead-letters"]; !ours {
			return nil
		}
		for partitions = 1; buckets[partitionName(partitions)].isBucket && broker.CheckPartitions(partitions+1) == nil; {
			partitions++
		}
	}
	for n := range partitions {
		logs = append(logs, f.readLog(partitionName(n), buckets, true))
	}
	return append(logs, f.readLog("dead-letters", buckets, false))
}

func partitionName(n int) string { return "partition." + strconv.Itoa(n) }

func (file *File) readSettings(f *boltFile, buckets map[string]value) error {
	if !buckets["weir"].isBucket {
		return errors.New("a bbolt database with other contents")
	}
	keys, damage := f.children(buckets["weir"])
	text, _ := f.read(keys["format"].offset, keys["format"].size)
	if format, err := strconv.Atoi(string(text)); err == nil && format >= 1 {
		file.Format = format
	} else {
		damage = errors.New("no format number")
	}
	var s Settings
	text, err := f.unseal(keys["settings"])
	if err = cmp.Or(err, json.Unmarshal(text, &s), s.Shape().Check()); err != nil {
		return cmp.Or(damage, fmt.Errorf("the settings: %w", err))
	}
	file.Settings = s
	return damage
}

func (f *boltFile) readLog(name string, buckets map[string]value, gapless bool) *indexedLog {
	l := &indexedLog{Log: Log{Positions: map[string]uint64{}}}
	keys, err := f.children(buckets[name])
	size, sizeErr := f.unsealNumber(keys["bytes"])
	damage := cmp.Or(err, sizeErr, f.readRecords(l, keys["records"], size, gapless))
	positions, err := f.children(keys["positions"])
	for subscriber, v := range positions {
		n, sealErr := f.unsealNumber(v)
		if sealErr != nil || n > l.Last {
			n, err = 0, errors.New("a position is wrong")
		}
		if nameErr := broker.CheckName("subscriber", subscriber); nameErr != nil {
			err = nameErr
			continue
		}
		l.Positions[subscriber] = n
	}
	if damage = cmp.Or(damage, err); damage != nil {
		l.damage = fmt.Errorf("%s: %w", name, damage)
	}
	return l
}

// readRecords checks the records against storedSize, which is what <log>/bytes says of them.
func (f *boltFile) readRecords(l *indexedLog, records value, storedSize uint64, gapless bool) (damage error) {
	b, err := f.bucket(records)
	if err != nil || b.sequence > math.MaxInt64 {
		return cmp.Or(err, errors.New("the last number is wrong"))
	}
	l.Last = b.sequence
	var previous, size uint64
	err = f.walk(b.offset, func(key string, v value) {
		var n uint64
		if len(key) == 8 {
			n = binary.BigEndian.Uint64([]byte(key))
		}
		if v.isBucket {
			large, err := f.children(v)
			v, damage = large["record"], cmp.Or(damage, err)
		}
		size += uint64(max(v.size, 0)) + recordOverhead
		if n <= previous || n > l.Last {
			l.lost, damage = l.lost+1, cmp.Or(damage, fmt.Errorf("record %d is out of order", n))
			return
		}
		if gapless && previous != 0 && n != previous+1 {
			damage = cmp.Or(damage, fmt.Errorf("the records before %d are missing", n))
		}
		previous = n
		sealed, _ := f.read(v.offset, v.size) // what cannot be read is unsound
		published, sound := timeOf(sealed)
		if !sound {
			l.lost, damage = l.lost+1, cmp.Or(damage, fmt.Errorf("record %d: %w", n, errChecksum))
			return
		}
		if len(l.Records) == cap(l.Records) {
			l.Records = slices.Grow(l.Records, len(l.Records)) // append's small steps would leave four times as much garbage
		}
		l.Records = append(l.Records, Record{Sequence: n, Offset: v.offset, Size: v.size, Time: published.UnixNano()})
	})
	if size != storedSize || gapless && previous != 0 && previous != l.Last {
		l.lost, damage = max(l.lost, 1), cmp.Or(damage, errors.New("records are missing"))
	}
	return cmp.Or(err, damage)
}

// timeOf returns when a sealed record was published, and whether it is sound.
func timeOf(sealed []byte) (_ time.Time, sound bool) {
	var header struct {
		Time time.Time `json:"time"`
	}
	content, sound := Unseal(sealed)
	text, _, _ := bytes.Cut(content, []byte{'\n'})
	sound = sound && json.Unmarshal(text, &header) == nil
	return header.Time, sound
}

// Unseal returns the content of a sealed value, and whether its checksum is right.
func Unseal(sealed []byte) (content []byte, sound bool) {
	if len(sealed) <= crc32.Size || binary.BigEndian.Uint32(sealed) != crc32.Checksum(sealed[crc32.Size:], castagnoli) {
		return nil, false
	}
	return sealed[crc32.Size:], true
}

func (f *boltFile) unseal(v value) ([]byte, error) {
	sealed, err := f.read(v.offset, v.size)
	if content, sound := Unseal(sealed); sound {
		return content, nil
	}
	return nil, cmp.Or(err, errChecksum)
}

func (f *boltFile) unsealNumber(v value) (uint64, error) {
	content, err := f.unseal(v)
	if len(content) != 8 {
		return 0, cmp.Or(err, errChecksum)
	}
	return binary.BigEndian.Uint64(content), nil
}
