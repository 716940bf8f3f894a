// Package filesink stores each batch of an uploader as one file, atomically and durably.
//
//	sink, err := filesink.New("/var/lib/shop/events")
//	if err != nil {
//		return err
//	}
//	up, err := uploader.New("events", sink)
//
// A file is named by its batch's ID and holds the batch's data and nothing else.
// A partition is a folder, made when it is first needed, and sorting the names in
// it gives the order of submission. A file is whole or absent, and on disk before
// its items are acknowledged. Only its owner can read it, unless the sink comes
// from [NewWithMode].
//
// The sink never writes outside its folder, not even through a symbolic link. Its
// whole tree must be on one file system, and it never removes a folder. On Windows
// folders are not synced, so a power cut can undo a recent rename.
//
// Names that start with a dot are files still being written: readers should skip them.
package filesink
