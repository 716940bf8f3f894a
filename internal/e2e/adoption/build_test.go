package adoption_test

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/weir/weir/internal/e2e/servers"
	"github.com/weir/weir/internal/testkit/otlptest"
)

func TestTheLimiterAloneLinksNoGRPCPrometheusOrAWS(t *testing.T) {
	module := dependent(t)
	module.write("main.go", withImports(t, "main", `func main() {
		reads, err := limiter.New("segments", 1024)
		if err != nil {
			log.Fatal(err)
		}
		reads.TryAcquire(24)
		fmt.Println(reads.Stats().Free, "free")
	}`))
	program := filepath.Join(module.dir, "shop")
	module.run("go", "build", "-o", program, ".")
	wantText(t, module.run(program), "1000 free")

	symbols := module.run("go", "tool", "nm", program)
	wantText(t, symbols, weir+"/limiter.New")
	info, err := buildinfo.ReadFile(program)
	must(t, err)
	heavy := regexp.MustCompile(`.*(google\.golang\.org/(grpc|protobuf)|github\.com/(prometheus|aws)/|go\.opentelemetry\.io/otel/(sdk|exporters)).*`)
	if found := heavy.FindAllString(info.String()+symbols, 10); found != nil {
		t.Errorf("the program links:\n%s", strings.Join(found, "\n"))
	}
}

// Checking the types finds what a build would, without compiling every dependency three times more.
func TestItsTypesCheckForOtherPlatforms(t *testing.T) {
	for _, platform := range []string{"darwin/arm64", "windows/amd64", "linux/386"} {
		goos, goarch, _ := strings.Cut(platform, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes | packages.NeedTypesSizes | packages.NeedSyntax,
			Dir:  checkout(t).dir, Env: append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0"), Tests: true,
		}, "./...")
		if must(t, err); len(loaded) < 50 {
			t.Errorf("%s has only %d packages", platform, len(loaded))
		}
		for _, p := range loaded { // in dependencies only the declarations are read
			for _, err := range p.Errors {
				t.Errorf("%s: %v", platform, err)
			}
		}
	}
}

func TestTheQuickstartIsShortAndServesItsMetricsAndStatusPage(t *testing.T) {
	if lines := strings.Count(read(t, checkout(t).dir, "examples", "quickstart", "main.go"), "\n"); lines >= 50 {
		t.Errorf("the quickstart has %d lines, want under 50", lines)
	}
	addr := servers.FreeAddr(t)
	backend := otlptest.Start(t, "grpc", nil)
	service := servers.Start(t, servers.Build(t, weir+"/examples/quickstart"), pushingTo(backend), "-addr", addr)
	servers.WaitListening(t, addr)
	for greetings := 1; greetings <= 2; greetings++ {
		_, err := servers.Get(t.Context(), "http://"+addr+"/hello")
		must(t, err)
		scrape, err := servers.Get(t.Context(), "http://"+addr+"/metrics")
		must(t, err)
		if !regexp.MustCompile(fmt.Sprintf(`(?m)^quickstart_greetings_total\{language="en"\S* %d$`, greetings)).Match(scrape) {
			t.Fatalf("want %d greetings in:\n%s", greetings, scrape)
		}
	}
	scrape, err := servers.Get(t.Context(), "http://"+addr+"/metrics")
	must(t, err)
	wantText(t, string(scrape), `http_route="/hello"`, "process_memory_usage_bytes", "go_schedule_duration_seconds_count")
	page, err := servers.Get(t.Context(), "http://"+addr+"/status")
	must(t, err)
	wantText(t, string(page), "<html")
	wantLastPush(t, service, backend, "quickstart.greetings", 2)
}

func TestTheResourceHasTheVersionThatTheProgramWasBuiltAt(t *testing.T) {
	module := dependent(t)
	module.env = append(module.env, scratchGit...)
	module.write("main.go", withImports(t, "main", `func main() {
		provider, err := otelmetrics.New(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		version, ok := provider.Resource().Set().Value("service.version")
		fmt.Println(version.AsString(), ok)
	}`))
	module.run("git", "init", "--quiet")
	module.run("git", "add", ".")
	module.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "Release")
	module.run("git", "tag", "v1.4.2")
	program := filepath.Join(t.TempDir(), "shop")

	module.run("go", "build", "-buildvcs=false", "-o", program, ".")
	wantText(t, module.run(program), " false")
	module.run("go", "build", "-buildvcs=true", "-o", program, ".")
	wantText(t, module.run(program), "v1.4.2 true")
	module.env = append(module.env, "OTEL_RESOURCE_ATTRIBUTES=service.version=canary")
	wantText(t, module.run(program), "canary true")
}
