package compat_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/brokertest"
)

func deadLetters(t *testing.T, v version, place ...string) string {
	t.Helper()
	return v.run(t, "weir", append([]string{"dead-letters", "-json"}, place...)...)
}

func waitForDeadLetters(t *testing.T, v version, want int, place ...string) {
	t.Helper()
	servers.Eventually(t, patience, func() error {
		if got := strings.Count(deadLetters(t, v, place...), `"reason"`); got != want {
			return fmt.Errorf("%s lists %d dead letters, want %d", v, got, want)
		}
		return nil
	})
}

// replayAll replays again while the queue is full: a long replay stops when it is ahead of the writer.
func replayAll(t *testing.T, v version, place ...string) {
	t.Helper()
	servers.Eventually(t, patience, func() error {
		r := v.try(t, "weir", append([]string{"dead-letters", "replay", "-all"}, place...)...)
		if r.code == 0 {
			return nil
		}
		if !strings.Contains(r.stderr, "is full") {
			t.Fatalf("%s: the replay exited with %d: %s", v, r.code, r.stderr)
		}
		return fmt.Errorf("%s: %s", v, r.stderr)
	})
}

// spoolOf has a version write a folder. It has delivered the numbers 0 to 3, has 4 to 7
// as dead letters, and 8 to 19 as its backlog. From then on the backend takes everything.
func spoolOf(t *testing.T, v version) (folder string, b *backend) {
	t.Helper()
	folder, b = t.TempDir(), startBackend(t, takeRefuseFail(4, 8))
	v.run(t, "service", "spool", folder, b.endpoint, "0", "20")
	brokertest.Equal(t, "delivered at first", b.numbers(), span(0, 4))
	waitForDeadLetters(t, v, 4, "-file", folder)
	b.answerWith(takeAll)
	return folder, b
}

func TestASpoolIsDeliveredWholeAndInOrderAfterAnUpgradeOrARollback(t *testing.T) {
	t.Parallel()
	for _, versions := range [][2]version{{first, today}, {release, today}, {today, release}} {
		from, to := versions[0], versions[1]
		t.Run(fmt.Sprint(from, " to ", to), func(t *testing.T) {
			t.Parallel()
			folder, b := spoolOf(t, from)
			letters := deadLetters(t, from, "-file", folder)

			to.run(t, "service", "spool", folder, b.endpoint, "20", "24")
			brokertest.Equal(t, "delivered", b.numbers(), slices.Concat(span(0, 4), span(8, 24)))
			brokertest.Equal(t, "dead letters", deadLetters(t, to, "-file", folder), letters)

			to.run(t, "weir", "dead-letters", "replay", "-all", "-file", folder)
			to.run(t, "service", "spool", folder, b.endpoint, "0", "0")
			brokertest.Equal(t, "delivered", b.numbers(), slices.Concat(span(0, 4), span(8, 24), span(4, 8)))
			waitForDeadLetters(t, to, 0, "-file", folder)
		})
	}
}

func TestTheCommandDrainsASpoolOfTheRelease(t *testing.T) {
	t.Parallel()
	folder, b := spoolOf(t, release)
	today.run(t, "weir", "dead-letters", "replay", "-all", "-file", folder)
	process := today.start(t, nil, "weir", "process", "-file", folder, "-otlp", b.endpoint, "-listen", "")
	b.waitFor(t, span(0, 20))
	must(t, process.Signal(os.Interrupt))
	brokertest.Equal(t, "delivered", b.numbers(), slices.Concat(span(0, 4), span(8, 20), span(4, 8)))
}

func contents(t *testing.T, folder string) map[string]string {
	t.Helper()
	files, root := map[string]string{}, os.DirFS(folder)
	must(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(root, path)
		files[path] = fmt.Sprintf("%x", sha256.Sum256(data))
		return err
	}))
	return files
}

func TestTheFirstReleaseRefusesAFolderOfTodaysSpoolAndLeavesItAlone(t *testing.T) {
	t.Parallel()
	migrated, b := spoolOf(t, first)
	for folder, backlog := range map[string][]int64{migrated: span(8, 24), t.TempDir(): span(20, 24)} {
		b.answerWith(takeRefuseFail(0, 0))
		today.run(t, "service", "spool", folder, b.endpoint, "20", "24")
		b.answerWith(takeAll)
		before, delivered := contents(t, folder), b.numbers()

		for _, r := range []result{first.try(t, "service", "spool", folder, b.endpoint, "30", "31"), first.try(t, "weir", "status", "-file", folder)} {
			if r.code != 1 || !strings.Contains(r.stderr, "use a newer version") {
				t.Errorf("the release exited with %d, and said %q", r.code, r.stderr)
			}
		}
		brokertest.Equal(t, "files", contents(t, folder), before)
		today.run(t, "service", "spool", folder, b.endpoint, "0", "0")
		brokertest.Equal(t, "delivered", b.numbers(), append(delivered, backlog...))
	}
}

func (v version) process(t *testing.T, server *servers.NATS, b *backend) *servers.Process {
	t.Helper()
	return v.start(t, nil, "weir", "process", "-nats", server.URL(), "-otlp", b.endpoint, "-listen", "")
}

// inOrder fails the test unless the numbers of each service rise.
func inOrder(t *testing.T, numbers []int64) {
	t.Helper()
	for service := range int64(4) {
		if own := slices.DeleteFunc(slices.Clone(numbers), func(n int64) bool { return n%4 != service }); !slices.IsSorted(own) {
			t.Errorf("the numbers of one service arrived as %v", own)
		}
	}
}

// handOver has one version leave a topic with a backlog and dead letters, and another deliver it.
func handOver(t *testing.T, server *servers.NATS, from, to version, letters int64) {
	t.Helper()
	backlog, end, place := 4+letters, 4+letters+12, []string{"-nats", server.URL()}
	b := startBackend(t, takeRefuseFail(4, backlog))
	from.run(t, "service", "nats", server.URL(), "metrics", "0", fmt.Sprint(end))
	process := from.process(t, server, b)
	waitForDeadLetters(t, from, int(letters), place...)
	must(t, process.Signal(os.Interrupt))
	b.waitFor(t, span(0, 4))
	brokertest.Equal(t, "dead letters", deadLetters(t, to, place...), deadLetters(t, from, place...))

	b.answerWith(takeAll)
	to.run(t, "service", "nats", server.URL(), "metrics", fmt.Sprint(end), fmt.Sprint(end+4))
	to.process(t, server, b)
	b.waitFor(t, slices.Concat(span(0, 4), span(backlog, end+4)))
	inOrder(t, b.numbers())
	replayAll(t, to, place...)
	// As in a rolling upgrade, the first version goes on publishing.
	from.run(t, "service", "nats", server.URL(), "metrics", fmt.Sprint(end+4), fmt.Sprint(end+8))
	b.waitFor(t, span(0, end+8))
	waitForDeadLetters(t, from, 0, place...)
}

func TestATopicOfTheReleaseIsDeliveredWholeAndInOrder(t *testing.T) {
	t.Parallel()
	handOver(t, servers.StartNATS(t, ""), release, today, 4)
}

func TestTheReleaseDeliversATopicWhoseDeadLettersBorrowRoom(t *testing.T) {
	t.Parallel()
	handOver(t, servers.StartNATS(t, ""), today, release, 32) // 12 fit into their own
}

func TestTheReleaseDeliversATopicThatWasMended(t *testing.T) {
	t.Parallel()
	server := servers.StartNATS(t, "")
	release.run(t, "service", "nats", server.URL(), "metrics", "0", "0")
	conn, err := nats.Connect(server.URL())
	must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	must(t, err)
	must(t, js.DeleteStream(t.Context(), "WEIR_metrics_dead"))
	must(t, js.DeleteStream(t.Context(), "WEIR_metrics_0"))
	handOver(t, server, today, release, 4)
}

// The first release could publish to a new topic there, and never open it again.
func TestATopicThatTheFirstReleaseMadeOnNATS29IsDelivered(t *testing.T) {
	t.Parallel()
	for _, upgraded := range []bool{false, true} {
		server, b := servers.StartNATSOf(t, servers.OldNATS, ""), startBackend(t, takeAll)
		first.run(t, "service", "nats", server.URL(), "metrics", "0", "12")
		if upgraded {
			server.Upgrade()
		}
		today.process(t, server, b)
		b.waitFor(t, span(0, 12))
		inOrder(t, b.numbers())
		if status := today.try(t, "weir", "status", "-nats", server.URL()).stdout; !strings.Contains(status, "of 1.0 MiB") {
			t.Errorf("the topic has lost its size:\n%s", status)
		}
	}
}
