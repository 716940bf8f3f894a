package adoption_test

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/otlptest"
)

const version = "v0.999.0"

var scratchGit = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}

// release copies what a commit of the checkout would hold.
func release(t *testing.T) folder {
	t.Helper()
	root, copied := checkout(t), folder{t, t.TempDir(), scratchGit}
	files := root.run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(files, "\x00"), "\x00") {
		text, err := os.ReadFile(filepath.Join(root.dir, name))
		if !errors.Is(err, fs.ErrNotExist) { // deleted, and not yet committed
			must(t, err)
			copied.write(name, string(text))
		}
	}
	return copied
}

// cachedModules returns a proxy that serves Weir's dependencies from the module cache.
func cachedModules(t *testing.T) string {
	t.Helper()
	root := checkout(t)
	root.run("go", "mod", "download")
	root.run("go", "-C", "examples/service", "mod", "tidy", "-diff") // which fetches all that a copy's tidy needs
	return "file://" + filepath.Join(strings.TrimSpace(root.run("go", "env", "GOMODCACHE")), "cache", "download")
}

func TestGoGetFromAGitRepository(t *testing.T) {
	repo := release(t)
	repo.run("git", "init", "--quiet")
	repo.run("git", "add", ".")
	repo.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "Release")
	repo.run("git", "tag", version)
	adopt(t, "GOPROXY="+cachedModules(t), "GONOPROXY="+weir,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repo.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+weir)
}

func TestGoGetFromAModuleZip(t *testing.T) {
	source, proxy := release(t), folder{t: t, dir: t.TempDir()}
	var archive bytes.Buffer
	must(t, zip.CreateFromDir(&archive, module.Version{Path: weir, Version: version}, source.dir))
	proxy.write(weir+"/@v/list", version+"\n")
	proxy.write(weir+"/@v/"+version+".info", `{"Version":"`+version+`"}`)
	proxy.write(weir+"/@v/"+version+".mod", read(t, source.dir, "go.mod"))
	proxy.write(weir+"/@v/"+version+".zip", archive.String())
	adopt(t, "GOPROXY=file://"+proxy.dir+","+cachedModules(t), "GONOPROXY=none")
}

func pushingTo(backend *otlptest.Receiver) []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + backend.Addr}
}

// wantLastPush stops a service, whose interval is a minute, and looks for the counter's final total.
func wantLastPush(t *testing.T, service *servers.Process, backend *otlptest.Receiver, counter string, want int64) {
	t.Helper()
	must(t, service.Signal(syscall.SIGTERM))
	var got int64
	for _, total := range backend.Totals(counter) {
		got += total
	}
	if got != want {
		t.Errorf("%s is %d at the backend, want %d", counter, got, want)
	}
}

// adopt follows the README from an empty module. The module cache is the test's
// own, so the made-up version stays out of the shared one; -trimpath keeps that
// cache's path out of the build, so later runs find the packages compiled.
func adopt(t *testing.T, source ...string) {
	network := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was looked up on the network", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer network.Close()
	bin := t.TempDir()
	shop := folder{t, t.TempDir(), append([]string{
		"GOMODCACHE=" + t.TempDir(), "GOBIN=" + bin, "GOFLAGS=-modcacherw -trimpath -buildvcs=false",
		"GOSUMDB=off", "GOTOOLCHAIN=local", "GOWORK=off",
		"HTTPS_PROXY=" + network.URL, "HTTP_PROXY=" + network.URL, "NO_PROXY=", "no_proxy=",
	}, append(source, scratchGit...)...)}

	runREADME(t, shop)
	runExample(t, folder{t, filepath.Join(release(t).dir, "examples", "service"), shop.env})

	shop.run("go", "install", weir+"/otelmetrics/cmd/weir@"+version)
	command := filepath.Join(bin, "weir")
	wantText(t, shop.run("go", "version", "-m", command), weir+"\t"+version)
	wantText(t, shop.run(command, "rules"), "alert: WeirPermitLeak")
}

func runREADME(t *testing.T, shop folder) {
	addr, backend := servers.FreeAddr(t), otlptest.Start(t, "grpc", nil)
	program := goBlocks(read(t, checkout(t).dir, "README.md"))[0].code
	shop.write("main.go", withImports(t, "main", strings.Replace(program, "localhost:8080", addr, 1)))
	shop.run("go", "mod", "init", "example.com/shop")
	shop.run("go", "get", weir+"@"+version)
	shop.run("go", "get", ".") // what the imported packages need in turn
	wantText(t, read(t, shop.dir, "go.mod"), weir+" "+version)
	shop.run("go", "build", ".")

	service := servers.Start(t, filepath.Join(shop.dir, "shop"), pushingTo(backend))
	servers.WaitListening(t, addr)
	for _, page := range [][]string{
		{"/buy"}, {"/metrics", `service_name="shop"`, "go_goroutine", `http_route="/buy"`}, {"/status", "objective Availability"},
		{"/status?format=rules", "AvailabilityFastBurn"}, {"/status?format=dashboard", "Objective Availability"}, {"/buy"},
	} {
		body, err := servers.Get(t.Context(), "http://"+addr+page[0])
		must(t, err)
		wantText(t, string(body), page[1:]...)
	}
	wantLastPush(t, service, backend, "shop.orders", 2)
}

// runExample makes a copy of examples/service a stranger's own, by the commands of its README.
func runExample(t *testing.T, example folder) {
	_, commands, _ := strings.Cut(read(t, example.dir, "README.md"), "copy the folder and run:\n\n```sh\n")
	for command := range strings.Lines(strings.TrimSuffix(commands, "```\n")) {
		example.run("go", strings.Fields(strings.Replace(command, "@latest", "@"+version, 1))[1:]...)
	}
	example.run("go", "build", ".")
	program := filepath.Join(example.dir, "service")
	if built := example.run("go", "version", "-m", program); strings.Contains(built, "=>") || !strings.Contains(built, weir+"\t"+version) {
		t.Fatalf("the example was not built on the release:\n%s", built)
	}

	addr, backend := servers.FreeAddr(t), otlptest.Start(t, "grpc", nil)
	service := servers.Start(t, program, pushingTo(backend),
		"-http", addr, "-grpc", servers.FreeAddr(t), "-admin", servers.FreeAddr(t), "-db", filepath.Join(example.dir, "shop.db"))
	servers.WaitListening(t, addr)
	response, err := http.Post("http://"+addr+"/orders", "application/json", strings.NewReader(`{"item": "tea", "cents": 450}`))
	must(t, err)
	must(t, response.Body.Close())
	order, err := servers.Get(t.Context(), "http://"+addr+"/orders/1")
	must(t, err)
	wantText(t, string(order), `"item":"tea"`)
	wantLastPush(t, service, backend, "shop.checkouts", 1)
}
