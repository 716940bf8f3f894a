package sqlmetrics_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/sqlmetrics"
)

func ExampleWatch() {
	provider, err := otelmetrics.New(context.Background(), otelmetrics.WithoutEnvironment())
	if err != nil {
		log.Fatal(err)
	}
	// With an *sql.DB, pass db.Stats.
	stats := func() sql.DBStats { return sql.DBStats{MaxOpenConnections: 10, InUse: 3, Idle: 1} }
	watcher, err := sqlmetrics.Watch("main", stats, sqlmetrics.WithMeterProvider(provider))
	if err != nil {
		log.Fatal(err)
	}
	defer watcher.Close()

	page := httptest.NewRecorder()
	provider.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.Contains(line, `db_client_connection_state="used"`) {
			fmt.Println("in use:", strings.Fields(line)[1])
		}
	}
	// Output: in use: 3
}
