package diskqueue

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/otelmetrics/internal/diskqueue/internal/format1"
)

// refusal is an error that no later try can mend.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// contents is what a folder was found to hold.
type contents struct {
	settings settings
	// unsaved says that the folder does not have these settings yet.
	unsaved bool
	logs    []*log
	// damage is the first fault found, and lost counts the records that all faults cost.
	damage error
	lost   int64
}

// logOf returns a partition, or the dead letters, which come last.
func logOf[Log any](logs []Log, partition int) Log {
	if partition == deadLetters {
		return logs[len(logs)-1]
	}
	return logs[partition]
}

// load reads and checks every file of the locked folder, and changes none.
func (f *folder) load(o Options) (c contents, err error) {
	segments, err := f.listSegments()
	if err != nil {
		return c, err
	}
	stored, stateDamaged, err := f.readState()
	if err != nil {
		return c, err
	}
	old, err := f.readFormat1(o, stored != nil || len(segments) > 0)
	if err != nil {
		return c, err
	}
	c.damage, c.lost = old.Damage, old.Lost
	if stateDamaged {
		c.damage = cmp.Or(c.damage, errors.New("a copy of the positions is unsound, so messages may be delivered twice"))
	}

	f.segments, f.active, f.nextSegment = segments, map[int]*segment{}, 1
	f.format1, f.copiesFrom, f.keepCopy = nil, 0, old.Damage != nil
	if len(segments) > 0 {
		f.nextSegment = segments[len(segments)-1].number + 1
	}
	if len(old.Logs) > 0 {
		f.format1, f.copiesFrom = &segment{path: f.path, isFormat1: true}, f.nextSegment
		if stored != nil && stored.CopiesFrom != 0 { // an earlier migration was cut short
			f.copiesFrom = min(f.copiesFrom, stored.CopiesFrom)
			segments = slices.DeleteFunc(slices.Clone(segments), func(s *segment) bool { return s.number >= f.copiesFrom })
		}
	}

	found := findSettings(stored, old, segments)
	if c.settings, err = o.resolve(found); err != nil {
		return c, refusal{err}
	}
	c.unsaved = c.settings != found
	if err := f.scan(&c, segments, stored); err != nil {
		return c, err
	}
	c.addFormat1(old, f.format1)
	return c, nil
}

// readFormat1 reads the file at the queue's path, which is mostly just the marker.
// With otherFiles, the rest of a queue is beside it.
func (f *folder) readFormat1(o Options, otherFiles bool) (format1.File, error) {
	switch f.checkMarker() {
	case markerWhole, markerUnfinished:
		return format1.File{}, nil
	case markerDamaged:
		return format1.File{Damage: errors.New("the format marker is unsound")}, nil
	case markerAbsent:
	}
	info, err := f.locked.Stat()
	if err != nil {
		return format1.File{}, err
	}
	old := format1.Read(watchedReader{f}, info.Size())
	switch {
	case old.Format > format:
		return old, refusal{fmt.Errorf("it has format %d, and this version of Weir reads up to format %d: use a newer version", old.Format, format)}
	case old.Damage != nil && !o.Resilient && (len(old.Logs) > 0 || !otherFiles || info.Size() > int64(len(marker))):
		return old, refusal{fmt.Errorf("it is damaged or not a queue file (%w): move it away to start with an empty queue", old.Damage)}
	}
	return old, nil
}

// findSettings returns what is known of the stored settings. The others are zero.
func findSettings(stored *state, old format1.File, segments []*segment) settings {
	found := old.Settings
	if stored != nil {
		found = cmp.Or(found, stored.settings)
	}
	found.Partitions = max(found.Partitions, len(old.Logs)-1)
	for _, s := range segments {
		found.Partitions = max(found.Partitions, s.partition+1)
	}
	return found
}

// resolve returns the settings of a queue that was found with some of them.
func (o Options) resolve(found settings) (settings, error) {
	if found.Topic == "" { // the number of partitions is then only the least that fits the files
		found.Partitions = max(found.Partitions, o.Shape.Partitions, 1)
	}
	s := settings{Topic: cmp.Or(found.Topic, o.Topic, broker.DefaultTopic), Partitions: found.Partitions, MaxBytes: cmp.Or(found.MaxBytes, broker.DefaultMaxBytes)}
	if o.Topic != "" && o.Topic != s.Topic {
		return s, fmt.Errorf("it holds the topic %s, not %s", s.Topic, o.Topic)
	}
	shape, err := s.Shape().With(o.Shape)
	s.MaxBytes = shape.MaxBytes
	return s, err
}

// scan builds the index from the segments, and counts what the state has but they lack.
func (f *folder) scan(c *contents, segments []*segment, stored *state) error {
	states := make([]logState, c.settings.Partitions+1)
	if stored != nil {
		copy(states, stored.Logs[:min(stored.Partitions, c.settings.Partitions)])
		states[len(states)-1] = logOf(stored.Logs, deadLetters)
	}
	var missing, gaps int64
	for _, s := range states {
		c.logs, missing = append(c.logs, newLog()), missing+s.count()
	}
	var content []byte
	var unsound []*segment
	for _, s := range segments {
		var err error
		if content, err = f.readFile(s.path, content); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		l, known := logOf(c.logs, s.partition), logOf(states, s.partition)
		var end int64
		n := scanFrames(content, s.tag, func(offset int64, r frame) {
			if offset != end { // no crash leaves a gap before a sound record
				s.damaged.Store(true)
			}
			end = offset + r.size()
			listed := contains(known.Stored, r.sequence)
			// A record is there twice if a write that seemed to fail was repeated.
			if r.sequence <= l.last || r.sequence > maxSequence || !listed && r.sequence <= known.Last {
				return
			}
			l.addStored(r.sequence, s, newSlot(r.time, offset, r.size()))
			if listed {
				missing--
			}
		})
		if gaps += n; n > 0 {
			unsound = append(unsound, s)
		}
	}
	for i, l := range c.logs {
		l.last = max(l.last, states[i].Last)
		for subscriber, position := range states[i].Positions {
			l.positions[subscriber], l.last = position, max(l.last, position)
		}
		l.trim()
	}
	// With a state, a gap that costs no listed record is a write that a crash cut short.
	if stored == nil {
		missing = gaps
	}
	if missing > 0 && f.format1 == nil {
		c.lost, c.damage = c.lost+missing, cmp.Or(c.damage, errors.New("records are unsound or missing"))
		for _, s := range unsound {
			s.damaged.Store(true)
		}
	}
	return nil
}

// addFormat1 indexes the records of format 1 where they are, so that they can be delivered before they are migrated.
func (c *contents) addFormat1(old format1.File, file *segment) {
	for i, from := range old.Logs {
		l := newLog()
		for _, r := range from.Records {
			l.addStored(r.Sequence, file, newSlot(r.Time, r.Offset, r.Size))
		}
		l.last = from.Last
		for subscriber, position := range from.Positions {
			l.positions[subscriber] = position
		}
		if i == len(old.Logs)-1 {
			i = len(c.logs) - 1
		}
		// Segments are there too if the marker was removed and an earlier release then used the folder.
		if len(c.logs[i].runs) > 0 {
			c.logs[i].extend(l)
		} else {
			c.logs[i] = l
		}
	}
}
