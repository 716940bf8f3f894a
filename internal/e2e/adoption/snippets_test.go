package adoption_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type block struct {
	line int
	code string
}

var goBlock = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")

func goBlocks(markdown string) (blocks []block) {
	for _, at := range goBlock.FindAllStringSubmatchIndex(markdown, -1) {
		blocks = append(blocks, block{1 + strings.Count(markdown[:at[2]], "\n"), markdown[at[2]:at[3]]})
	}
	return blocks
}

// importPaths has the packages that the docs may name, by that name.
var importPaths = func() map[string]string {
	paths := map[string]string{
		"sdkmetric": "go.opentelemetry.io/otel/sdk/metric",
		"grpc":      "google.golang.org/grpc",
		"chi":       "github.com/go-chi/chi/v5",
		"echo":      "github.com/labstack/echo/v4",
		"gin":       "github.com/gin-gonic/gin",
		"nats":      "github.com/nats-io/nats.go",
		"redis":     "github.com/redis/go-redis/v9",
		"pgxpool":   "github.com/jackc/pgx/v5/pgxpool",
	}
	for prefix, packages := range map[string]string{
		"":                          "context database/sql errors fmt io log log/slog net/http net/http/httptest os os/signal strings sync sync/atomic syscall testing time",
		"go.etcd.io/":               "bbolt",
		"go.opentelemetry.io/otel/": "attribute metric metric/noop sdk/metric/metricdata sdk/resource",
		"github.com/prometheus/":    "client_golang/prometheus otlptranslator",
		"go.opentelemetry.io/contrib/instrumentation/": "google.golang.org/grpc/otelgrpc net/http/otelhttp",
		weir + "/": "limiter otelmetrics semconv statestore statestore/boltstats statestore/redisstats " +
			"tiering tiering/tieringhttp uploader uploader/filesink uploader/s3sink",
		weir + "/otelmetrics/": "grpcmetrics health httpmetrics instrument metrictest processor queue queue/boltqueue queue/natsqueue spool sqlmetrics",
	} {
		for name := range strings.FieldsSeq(packages) {
			paths[path.Base(name)] = prefix + name
		}
	}
	return paths
}()

func parse(declarations string) (*ast.File, error) {
	return parser.ParseFile(token.NewFileSet(), "", "package p\n"+declarations, parser.SkipObjectResolution)
}

// withImports makes a file of the declarations.
func withImports(t *testing.T, pkg, declarations string) string {
	t.Helper()
	file, err := parse(declarations)
	must(t, err)
	var imports []string
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if name, ok := selector.X.(*ast.Ident); ok && importPaths[name.Name] != "" {
				imports = append(imports, fmt.Sprintf("import %s %q\n", name, importPaths[name.Name]))
			}
		}
	}
	slices.Sort(imports)
	return "package " + pkg + "\n" + strings.Join(slices.Compact(imports), "") + declarations
}

// declarations puts a block of statements in a function, which uses the variables that they leave unused.
func (b block) declarations(t *testing.T, page string) string {
	t.Helper()
	code := fmt.Sprintf("\n//line %s:%d\n%s", page, b.line, b.code)
	if _, err := parse(code); err == nil {
		return code
	}
	file, err := parse("func _() {" + code + "}")
	must(t, err)
	for _, statement := range file.Decls[0].(*ast.FuncDecl).Body.List {
		if assign, ok := statement.(*ast.AssignStmt); ok && assign.Tok == token.DEFINE {
			for _, left := range assign.Lhs {
				if name := left.(*ast.Ident).Name; name != "_" {
					code += "_ = " + name + "\n"
				}
			}
		}
	}
	return "func _() error {" + code + "return nil\n}"
}

// given has what a page leaves to its reader's own code, besides ctx.
var given = map[string]string{
	"docs/grpc.md": `
		target      string
		credentials grpc.DialOption`,
	"docs/scrape.md": `
		provider *otelmetrics.Provider`,
	"docs/processor.md": `
		store func(context.Context, []byte) error`,
	"docs/health.md": `
		provider *otelmetrics.Provider
		mux      *http.ServeMux`,
	"docs/sql.md": `db *sql.DB`,
	"docs/http.md": `
		mux    *http.ServeMux
		router chi.Router
		engine *gin.Engine
		e      *echo.Echo`,
	"docs/statestore.md": `
		mu          sync.RWMutex
		sessions    map[string]string
		source      statestore.Source
		db          *bbolt.DB
		client      *redis.Client
		coordinator interface{ InProgress(context.Context) (int, error) }
		election    interface{ IsLeader() bool }
		grid        interface{ Size(context.Context) (int64, error) }`,
	"docs/tiering.md": `
		commitToLake func(context.Context, string, int64) (map[string]string, error)
		copyRows     func(context.Context, string, time.Time, time.Time) error
		source       interface{ Watermark() time.Time }
		store        interface{ Save(tiering.Table) }
		t            tiering.Table
		manager      *tiering.Manager
		token        string
		mux          *http.ServeMux
		tier         func(context.Context, tiering.Lease) (tiering.Result, error)`,
	"docs/uploader.md": `
		event, batch []byte
		events       chan []byte
		up           *uploader.Uploader
		row          []byte
		sink         uploader.Sink
		items        int
		bytes        int64
		store        interface{ Write(context.Context, string, []byte) error }
		put          func(context.Context, []byte) error
		ErrForbidden error`,
}

func TestEveryGoBlockOfTheDocsCompiles(t *testing.T) {
	// The docs also name libraries that only the end-to-end module requires.
	root, module := checkout(t), requiring(t, "internal/e2e", ".")
	var compiled int
	var tested []string
	for _, page := range pages(t) {
		for _, b := range goBlocks(read(t, root.dir, page)) {
			compiled++
			dir, file := fmt.Sprintf("./block%d", compiled), "/block.go"
			if strings.Contains(b.code, "\nfunc Test") {
				tested, file = append(tested, dir), "/block_test.go"
			}
			own := given[page]
			if strings.Contains(b.code, " tier(ctx)") { // a scheduler of one's own has no lease
				own = "tier func(context.Context) (tiering.Result, error)"
			}
			module.write(dir+"/given.go", withImports(t, "docs", "var (\nctx context.Context\n"+own+"\n)"))
			module.write(dir+file, withImports(t, "docs", b.declarations(t, page)))
		}
	}
	if len(tested) == 0 {
		t.Fatalf("none of the %d blocks is a test", compiled)
	}
	module.run("go", "build", "-mod=mod", "./...") // which adds those that only Weir requires
	module.run("go", append([]string{"test", "-vet=off"}, tested...)...)
	t.Logf("%d blocks compiled, and %d run as tests", compiled, len(tested))
}
