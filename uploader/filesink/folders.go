package filesink

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// makeOwnFolder is os.MkdirAll for the sink's own folder, but the new folders survive a power cut.
func (s *Sink) makeOwnFolder(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := s.makeOwnFolder(parent); err != nil {
		return err
	}
	if err := s.makeFolderInParent(dir); err != nil {
		return err
	}
	return s.syncFolder(parent)
}

// openOrRemake opens the sink's own folder, which a clean-up job may have removed.
func (s *Sink) openOrRemake(dir string) (*os.Root, error) {
	if root, err := os.OpenRoot(dir); !errors.Is(err, fs.ErrNotExist) {
		return root, err
	}
	s.remade.Store(true)
	if err := s.makeFolderInParent(dir); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

func (s *Sink) makeFolderInParent(dir string) error {
	parent := filepath.Dir(dir)
	root, err := os.OpenRoot(parent)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := s.makeFolders(root, filepath.Base(dir)); err != nil {
		return &fs.PathError{Op: "in", Path: parent, Err: err}
	}
	return nil
}

// makeFolders creates dir below root, and those of its parents that are missing. It syncs nothing.
func (s *Sink) makeFolders(root *os.Root, dir string) error {
	if dir == "." {
		return nil
	}
	if _, err := root.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.makeFolders(root, filepath.Dir(dir)); err != nil {
		return err
	}
	err := root.Mkdir(dir, s.folderMode)
	if errors.Is(err, fs.ErrExist) {
		return nil // another worker was first
	}
	if err != nil || !s.ignoreUmask {
		return err
	}
	made, err := root.Stat(dir)
	if err != nil || made.Mode().Perm() == s.folderMode {
		return err
	}
	// A folder that is shared with a group hands its setgid bit down, and that must stay.
	return root.Chmod(dir, s.folderMode|made.Mode()&fs.ModeSetgid)
}

// syncFolders syncs a partition's folder and each one above it, up to the sink's
// own, or to its parent if it was made again. That a folder exists does not show that
// it is on disk: another worker may have just made it, or an earlier attempt or
// process that did not get to sync it.
func (s *Sink) syncFolders(dir string) error {
	switch err := s.syncFolder(filepath.Join(s.dir, dir)); {
	case err != nil:
		return err
	case dir != ".":
		return s.syncFolders(filepath.Dir(dir))
	case s.remade.Load():
		return s.syncFolder(filepath.Dir(s.dir))
	}
	return nil
}

func (s *Sink) syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil // a folder opened by os.Open cannot be synced there
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(s.sync(f), f.Close())
}
