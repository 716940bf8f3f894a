package filesink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/weir/weir/uploader"
)

// tempPattern matches the names of unfinished files. They are all in the sink's own
// folder, so that New finds them without walking the partitions.
const tempPattern = ".weir-*.tmp"

// Sink is an [uploader.Discarder] on one folder. It is safe for concurrent use, and needs no closing.
type Sink struct {
	dir                  string
	fileMode, folderMode fs.FileMode
	ignoreUmask          bool
	sync                 func(*os.File) error
	remade               atomic.Bool // the folder was found missing after New
}

var _ uploader.Discarder = (*Sink)(nil)

// New returns a sink on dir, which it creates if need be, and removes the
// unfinished files that a crash left there. If another sink is writing to dir at
// that moment, the attempts that it has under way fail and are retried.
func New(dir string) (*Sink, error) {
	return open(dir, &Sink{fileMode: 0o600, folderMode: 0o750})
}

// NewWithMode is [New] for files that other users read, such as a query engine.
// Each file gets exactly the permissions of mode, for example 0o644, whatever the
// umask. The folders that the sink creates are open to everyone who may read the
// files: 0o755 in that example. Folders that exist are left as they are.
func NewWithMode(dir string, mode fs.FileMode) (*Sink, error) {
	if mode != mode.Perm() || mode&0o400 == 0 {
		return nil, fmt.Errorf("filesink: the mode is %O, but must be permissions that let the owner read, in octal, such as 0o644", uint32(mode))
	}
	search := mode & 0o044 >> 2
	return open(dir, &Sink{fileMode: mode, folderMode: mode | search | 0o700, ignoreUmask: true})
}

func open(dir string, s *Sink) (_ *Sink, err error) {
	if dir == "" {
		return nil, errors.New("filesink: the folder's name is empty")
	}
	if s.dir, err = filepath.Abs(dir); err != nil {
		return nil, fmt.Errorf("filesink: %w", err)
	}
	s.sync = (*os.File).Sync
	if err := s.makeOwnFolder(s.dir); err != nil {
		return nil, fmt.Errorf("filesink: %w", err)
	}
	if err := s.removeUnfinished(); err != nil {
		return nil, fmt.Errorf("filesink: clearing unfinished files: %w", err)
	}
	return s, nil
}

// Path returns the absolute path at which a batch is stored.
func (s *Sink) Path(batchID string) string { return filepath.Join(s.dir, batchID) }

// Put writes the batch to a temporary file, syncs it, renames it into its
// partition's folder and syncs the folders. A lack of permission and a name that
// is too long are permanent. Other errors, such as a full disk, are not.
//
// If the sink's own folder has been removed, Put makes it again. It does not make
// that folder's parent, whose absence may mean that a volume is not mounted.
func (s *Sink) Put(ctx context.Context, b uploader.Batch) error {
	return s.change(ctx, b.ID, s.openOrRemake, func(root *os.Root, name string) error {
		temp := strings.Replace(tempPattern, "*", rand.Text(), 1)
		err := s.write(root, temp, b.Data)
		if err == nil {
			err = ctx.Err() // a slow disk may have outlasted the attempt, and the batch been given up
		}
		if err == nil {
			err = s.makeFolders(root, filepath.Dir(name))
		}
		if err == nil {
			err = root.Rename(temp, name)
		}
		if err != nil {
			_ = root.Remove(temp) // if this fails too, the next New clears it
			return err
		}
		return s.syncFolders(filepath.Dir(name))
	})
}

// Discard durably removes a batch's file, and leaves its folder. A file that is absent is not an error.
func (s *Sink) Discard(ctx context.Context, batchID string) error {
	err := s.change(ctx, batchID, os.OpenRoot, func(root *os.Root, name string) error {
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return s.syncFolder(filepath.Dir(s.Path(batchID)))
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a folder above the file is absent too
	}
	return err
}

// change calls f with the sink's folder and the name of the batch's file in it, and classifies the error.
func (s *Sink) change(ctx context.Context, batchID string, open func(dir string) (*os.Root, error), f func(root *os.Root, name string) error) error {
	name, err := filepath.Localize(batchID)
	if err != nil || strings.Contains("/"+batchID, "/.") || strings.Contains(batchID, `\`) {
		return uploader.Permanent(fmt.Errorf("filesink: batch ID %q is not a relative path of plain names", batchID))
	}
	if err := ctx.Err(); err != nil {
		return classify(err)
	}
	root, err := open(s.dir)
	if err != nil {
		return classify(err)
	}
	defer root.Close()
	if err := f(root, name); err != nil {
		return classify(fmt.Errorf("in %s: %w", s.dir, err))
	}
	return nil
}

// write creates a file, fills it and syncs it.
func (s *Sink) write(root *os.Root, name string, data []byte) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, s.fileMode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && s.ignoreUmask {
		err = file.Chmod(s.fileMode)
	}
	if err == nil {
		err = s.sync(file)
	}
	return errors.Join(err, file.Close())
}

func (s *Sink) removeUnfinished() error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if unfinished, _ := filepath.Match(tempPattern, entry.Name()); !unfinished || entry.IsDir() {
			continue
		}
		// Windows refuses to remove a file that another sink is writing.
		err := os.Remove(filepath.Join(s.dir, entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && runtime.GOOS != "windows" {
			return err
		}
	}
	return nil
}

func classify(err error) error {
	err = fmt.Errorf("filesink: %w", err)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENAMETOOLONG) {
		return uploader.Permanent(err)
	}
	return err
}
