// Command deploy writes the default rules and dashboard to a folder.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/weir/weir/otelmetrics/health"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: deploy FOLDER")
	}
	for name, write := range map[string]func(...health.Option) ([]byte, error){"alerts.yaml": health.Rules, "dashboard.json": health.Dashboard} {
		text, err := write()
		if err == nil {
			err = os.WriteFile(filepath.Join(os.Args[1], name), text, 0o600) //nolint:gosec // the folder is the one asked for
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
