// Package compat_test holds today's code to two promises: a program that was written against
// the release keeps working, and what the release has stored is read whole.
//
// It builds the release from its commit, so it needs a clone with the history.
package compat_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/brokertest"
)

const (
	releaseCommit = "cbdbaccd269c553cf47bb1eb5e09a695c033ccb2"
	// firstCommit is the release that stored queue files of format 1.
	firstCommit = "4bc2b54fc86569efb1e5f2e1141464b7c271e778"
)

// patience is how long a test waits for what should take a moment.
const patience = time.Minute

var must = brokertest.Must

// version is a folder with the programs quickstart, demo, service and weir. Only weir is the version's
// own: the first two are always the release's source, and service is the one beside this file.
type version string

var first, release, today version

// root is the checkout, and released the source of the release.
var root, released string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "weir")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	first, release, today = version(filepath.Join(dir, "first")), version(filepath.Join(dir, "release")), version(filepath.Join(dir, "today"))
	if err := build(dir); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func build(dir string) (err error) {
	if root, err = filepath.Abs(filepath.Join("..", "..", "..")); err != nil {
		return err
	}
	released = filepath.Join(dir, releaseCommit)
	if err := errors.Join(extract(dir, releaseCommit), extract(dir, firstCommit)); err != nil {
		return err
	}
	service := filepath.Join(root, "internal", "e2e", "compat", "service")
	programs := map[string]string{
		"quickstart": filepath.Join(released, "examples", "quickstart"), "demo": filepath.Join(released, "examples", "demo"), "service": service,
	}
	return errors.Join(
		first.build(filepath.Join(dir, firstCommit), map[string]string{"service": service}), release.build(released, programs), today.build(root, programs))
}

// extract puts the source of a commit in a folder of that name.
func extract(dir, commit string) error {
	archive := filepath.Join(dir, commit+".tar")
	if err := runIn(root, "git", "archive", "--prefix="+commit+"/", "--output="+archive, commit); err != nil {
		return fmt.Errorf("the release is taken from the history, so a shallow clone needs git fetch --unshallow: %w", err)
	}
	return runIn(dir, "tar", "-xf", archive)
}

// build compiles the programs as if they were in the module, which it does not change.
func (v version) build(module string, programs map[string]string) error {
	overlay, packages := map[string]string{}, []string{"./otelmetrics/cmd/weir"}
	for name, folder := range programs {
		files, err := filepath.Glob(filepath.Join(folder, "*.go"))
		if err != nil {
			return err
		}
		for _, file := range files {
			overlay[filepath.Join(module, "released", name, filepath.Base(file))] = file
		}
		packages = append(packages, "./released/"+name)
	}
	return goWithOverlay(module, string(v)+".json", overlay, "build", append([]string{"-o", string(v) + "/"}, packages...)...)
}

// goWithOverlay runs a go command that sees the overlay's files, which it lists in file.
func goWithOverlay(module, file string, overlay map[string]string, command string, args ...string) error {
	text, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	if err == nil {
		err = os.WriteFile(file, text, 0o600)
	}
	if err != nil {
		return err
	}
	return runIn(module, "go", append([]string{command, "-overlay", file}, args...)...)
}

func runIn(dir, program string, args ...string) error {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w\n%s", program, args, err, out)
	}
	return nil
}

func (v version) String() string { return filepath.Base(string(v)) }

func (v version) start(t *testing.T, env []string, program string, args ...string) *servers.Process {
	t.Helper()
	return servers.Start(t, filepath.Join(string(v), program), env, args...)
}

type result struct {
	stdout, stderr string
	code           int
}

// try runs a program to its end.
func (v version) try(t *testing.T, program string, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, filepath.Join(string(v), program), args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OTEL_") || strings.HasPrefix(v, "NATS_") })
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run is try for a program that must succeed. It returns the standard output.
func (v version) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	r := v.try(t, program, args...)
	if r.code != 0 {
		t.Fatalf("%s: %s %v exited with %d:\n%s%s", v, program, args, r.code, r.stdout, r.stderr)
	}
	return r.stdout
}
