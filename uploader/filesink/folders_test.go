//go:build unix

package filesink

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weir/weir/uploader"
)

func TestAPartitionIsAFolder(t *testing.T) {
	s := newSink(t, t.TempDir())
	var writers sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		writers.Go(func() {
			if err := s.Put(t.Context(), uploader.Batch{ID: "orders/dt=1 ü/" + name, Data: []byte(name)}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	put(t, s, "orders/d", "d")
	if err := errors.Join(s.Discard(t.Context(), "orders/dt=1 ü/b"), s.Discard(t.Context(), "never/made/b")); err != nil {
		t.Error(err)
	}
	wantFiles(t, s, "orders/d=d", "orders/dt=1 ü/a=a", "orders/dt=1 ü/c=c")
}

func TestEveryFolderAboveAFileIsSyncedEvenIfAFailedAttemptMadeIt(t *testing.T) {
	s := newSink(t, t.TempDir())
	var synced []string
	failure := errors.New("the disk is away")
	s.sync = func(f *os.File) error {
		if strings.HasSuffix(f.Name(), ".tmp") {
			return nil
		}
		synced = append(synced, strings.TrimPrefix(f.Name(), s.dir))
		return failure
	}
	if err := s.Put(t.Context(), uploader.Batch{ID: "a/b/id"}); !errors.Is(err, failure) {
		t.Errorf("Put = %v, though no folder could be synced", err)
	}
	synced, failure = nil, nil
	put(t, s, "a/b/id", "")
	if want := []string{"/a/b", "/a", ""}; !slices.Equal(synced, want) {
		t.Errorf("synced %q, want %q", synced, want)
	}
}

func TestTheSinksOwnFolderIsMadeAgainButNotItsParent(t *testing.T) {
	parent := filepath.Join(t.TempDir(), "volume")
	s, err := NewWithMode(filepath.Join(parent, "events"), 0o664)
	if err != nil {
		t.Fatal(err)
	}
	var synced []string
	s.sync = func(f *os.File) error { synced = append(synced, f.Name()); return nil }
	for _, id := range []string{"id", "orders/id"} {
		if err := errors.Join(os.RemoveAll(s.dir), s.Discard(t.Context(), id)); err != nil {
			t.Fatal(err)
		}
		synced = nil
		put(t, s, id, "x")
		wantFiles(t, s, id+"=x")
		if made, err := os.Stat(s.dir); err != nil || made.Mode().Perm() != 0o775 || !slices.Contains(synced, parent) {
			t.Errorf("the folder is %v (%v), after syncing %q", made, err, synced)
		}
	}

	if err := os.RemoveAll(parent); err != nil {
		t.Fatal(err)
	}
	if err := s.Put(t.Context(), uploader.Batch{ID: "id"}); !errors.Is(err, fs.ErrNotExist) || uploader.IsPermanent(err) {
		t.Errorf("without the parent, Put = %v", err)
	}
}

func TestASymbolicLinkDoesNotLeadOutOfTheFolder(t *testing.T) {
	parent := t.TempDir()
	s, outside := newSink(t, filepath.Join(parent, "sink")), newSink(t, filepath.Join(parent, "outside"))
	put(t, outside, "id", "not ours")
	if err := errors.Join(os.Symlink(outside.dir, s.Path("absolute")), os.Symlink("../outside", s.Path("relative"))); err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{"absolute/id", "relative/id", "relative/deeper/id"} {
		if put, discard := s.Put(t.Context(), uploader.Batch{ID: id}), s.Discard(t.Context(), id); put == nil || discard == nil {
			t.Errorf("for %q, Put = %v and Discard = %v", id, put, discard)
		}
	}
	if entries, err := os.ReadDir(outside.dir); err != nil || len(entries) != 1 {
		t.Errorf("the other folder has %v (%v)", entries, err)
	}
	wantFiles(t, outside, "id=not ours")
}

func TestANameThatIsTooLongIsNotRetried(t *testing.T) {
	s := newSink(t, t.TempDir())
	if err := s.Put(t.Context(), uploader.Batch{ID: strings.Repeat("p", 300) + "/id"}); !uploader.IsPermanent(err) {
		t.Errorf("Put = %v", err)
	}
	wantFiles(t, s)
}

func TestAModeHoldsForFilesAndNewFoldersWhateverTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	for mode, want := range map[fs.FileMode]string{
		0o644: "700 755 755 755 644", 0o640: "700 750 750 750 640", 0o660: "700 770 770 770 660", 0o444: "700 755 755 755 444",
	} {
		parent := t.TempDir()
		s, err := NewWithMode(filepath.Join(parent, "sink"), mode)
		if err != nil {
			t.Fatal(err)
		}
		put(t, s, "a/b/id", "first")
		put(t, s, "a/b/id", "retried")
		if got := permissions(t, parent); got != want {
			t.Errorf("with mode %O, the permissions from the parent down are %s, want %s", mode, got, want)
		}
	}
}

func TestByDefaultOnlyTheOwnerReadsAFile(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	s := newSink(t, filepath.Join(t.TempDir(), "sink"))
	put(t, s, "a/id", "")
	if got, want := permissions(t, s.dir), "750 750 600"; got != want {
		t.Errorf("the permissions are %s, want %s", got, want)
	}
}

func permissions(t *testing.T, dir string) string {
	t.Helper()
	var all []string
	if err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			all = append(all, fmt.Sprintf("%o", info.Mode().Perm()))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return strings.Join(all, " ")
}
