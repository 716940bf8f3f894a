package diskqueue

import (
	"bytes"
	_ "embed"
	"errors"
	"io"
	"os"
)

// format is the version of what this package writes.
const format = 2

// marker is the content of the file at a queue's path: a bbolt database that holds only
// weir/format = "2", so that a release that stores format 1 refuses the queue as newer.
// Its pages are small enough for it to fit one block, which a killed process writes whole or not at all.
//
//go:embed marker.db
var marker []byte

// markerMetaBytes is the size of the marker's two meta pages, which any change made through bbolt alters.
const markerMetaBytes = 2 * 512

// markerStatus is how the file at the queue's path compares with the marker.
type markerStatus int

const (
	markerWhole      markerStatus = iota
	markerUnfinished              // empty, cut short, or with the rest of a migrated file after it
	markerDamaged
	markerAbsent // the file holds something else
)

func (f *folder) checkMarker() markerStatus {
	start := make([]byte, len(marker)+1)
	n, err := f.locked.ReadAt(start, 0)
	switch start = start[:n]; {
	case err != nil && !errors.Is(err, io.EOF):
		return markerAbsent
	case bytes.Equal(start, marker):
		return markerWhole
	case bytes.HasPrefix(start, marker) || bytes.HasPrefix(marker, start):
		return markerUnfinished
	case bytes.HasPrefix(start, marker[:markerMetaBytes]):
		return markerDamaged
	}
	return markerAbsent
}

// ensureMarker writes the marker if the file is new, migrated or damaged.
func (q *Queue) ensureMarker() error {
	f := q.folder
	// During a migration the marker may read as whole although its sync failed.
	if f.checkMarker() != markerWhole || f.copiesFrom != 0 {
		if q.markerWritten {
			q.reportDamage("marker", errors.New("the file was removed or damaged, and is written again"))
		}
		q.markerWritten = false
		if f.keepCopy {
			f.copyAside(q.currentSettings().MaxBytes)
		}
		if err := f.writeMarker(); err != nil {
			return err
		}
	}
	q.markerWritten, f.copiesFrom = true, 0
	return nil
}

// writeMarker overwrites the file in place. That needs no room, and the lock stays with the file.
func (f *folder) writeMarker() error {
	f.syncNames()
	return f.use(f.path, os.O_WRONLY, func(file File) error {
		if _, err := file.WriteAt(marker, 0); err != nil {
			return err
		}
		// Were the truncation on disk first, a power cut would leave a damaged file of format 1, which voids the copies.
		if err := file.Sync(); err != nil {
			return err
		}
		return errors.Join(file.Truncate(int64(len(marker))), file.Sync())
	})
}

// copyAside keeps up to limit bytes of the damaged file, if the disk has room. The records that could be read are already safe.
func (f *folder) copyAside(limit int64) {
	f.keepCopy = false
	err := f.use(f.path+damagedSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(file File) error {
		_, err := io.Copy(io.NewOffsetWriter(file, 0), io.NewSectionReader(watchedReader{f}, 0, limit))
		return err
	})
	if err != nil {
		_ = os.Remove(f.path + damagedSuffix)
	}
}
