package compat_test

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheExamplesOfTheReleasesGodocCompile(t *testing.T) {
	t.Parallel()
	overlay, packages := map[string]string{}, []string{}
	must(t, fs.WalkDir(os.DirFS(released), ".", func(name string, _ fs.DirEntry, err error) error {
		folder, file := path.Split(name)
		if strings.HasPrefix(file, "example") && strings.HasSuffix(file, "_test.go") && !strings.HasPrefix(folder, "internal/") {
			// As an ordinary file it is compiled, and nothing is linked.
			overlay[filepath.Join(root, "released", folder, strings.Replace(file, "_test.go", ".go", 1))] = filepath.Join(released, name)
			packages = append(packages, "./released/"+folder)
		}
		return err
	}))
	if len(packages) < 15 {
		t.Fatalf("only these have examples: %v", packages)
	}
	must(t, goWithOverlay(root, filepath.Join(t.TempDir(), "overlay.json"), overlay, "build", packages...))
}
