package metrictest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const updateVariable = "WEIR_UPDATE_CATALOG"

const catalogHeading = "<!-- Written by metrictest.AssertCatalog. To update it, run the test with " + updateVariable + "=1. -->\n\n# Metrics\n\n"

// AssertCatalog fails the test, with a diff, unless the Markdown file at path lists the
// metrics that have been defined on the provider. With WEIR_UPDATE_CATALOG=1 in the
// environment it writes the file. Build the whole service first, and commit the file:
// a rename, another unit or a new attribute then shows in review.
//
// A metric is listed whether or not it has a measurement, and also if its scope is closed.
// It is listed as it is defined, before any view, and under its default name in Prometheus.
// Weir's own metrics and the runtime's are left out. An instrument of the plain API
// declares no attributes, so it has none in the file.
//
// The most series of a metric are the combinations of its attributes' listed values, up to
// its series limit. An error.type may also be absent, and a bool has two values.
// A series of a histogram becomes several in Prometheus.
//
// Under [Global] the provider has every scope that is open on the global provider, so
// other tests must close those that are not part of the service.
func (p *Provider) AssertCatalog(path string) {
	p.t.Helper()
	p.registry.WatchDeclarations(p.defined.declare) // for the scopes that a subtest has given back
	if err := keepFile(path, catalogHeading+tables(p.defined.entries())); err != nil {
		p.t.Errorf("metrictest: %v", err)
	}
}

// keepFile compares the file with want, or writes it if the environment says so.
func keepFile(path, want string) error {
	setting := strings.TrimSpace(os.Getenv(updateVariable))
	update, err := strconv.ParseBool(setting)
	if err != nil && setting != "" {
		return fmt.Errorf("%s is %q: set it to 1 to write %s", updateVariable, setting, path)
	}
	stored, err := os.ReadFile(path) //nolint:gosec // The test names the file.
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return err
	}
	switch changes := diff(lines(string(stored)), lines(want)); {
	case changes == "":
		return nil
	case update:
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // A folder of the source tree.
			return err
		}
		return os.WriteFile(path, []byte(want), 0o644) //nolint:gosec // A page that is committed.
	case missing:
		return fmt.Errorf("%s does not exist: run the test with %s=1 to write it", path, updateVariable)
	default:
		return fmt.Errorf("%s is out of date (- in the file, + in the program):\n%sif that is meant, run the test with %s=1",
			path, changes, updateVariable)
	}
}

// lines leaves out what Git, an editor or a Markdown formatter may change: line ends, a byte order mark and padding.
func lines(page string) (all []string) {
	for line := range strings.Lines(strings.TrimPrefix(page, "\ufeff")) {
		if line = strings.Join(strings.Fields(line), " "); line == "" {
			continue
		}
		if strings.Trim(line, "|-: ") == "" {
			line = strings.Repeat("|---", max(strings.Count(line, "|")-1, 1)) + "|"
		}
		all = append(all, line)
	}
	return all
}

// diff returns the lines that differ. It need not be the shortest such list, and for sorted rows it is.
func diff(stored, wanted []string) string {
	var out strings.Builder
	for len(stored) > 0 || len(wanted) > 0 {
		switch {
		case len(stored) > 0 && len(wanted) > 0 && stored[0] == wanted[0]:
			stored, wanted = stored[1:], wanted[1:]
		case len(stored) > 0 && !slices.Contains(wanted, stored[0]):
			out.WriteString("- " + stored[0] + "\n")
			stored = stored[1:]
		default:
			out.WriteString("+ " + wanted[0] + "\n")
			wanted = wanted[1:]
		}
	}
	return out.String()
}
