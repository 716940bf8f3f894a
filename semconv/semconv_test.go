package semconv_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir/semconv"
)

var (
	dotted = regexp.MustCompile(`^[a-z][a-z0-9]*([._][a-z][a-z0-9]*)*$`)
	unit   = regexp.MustCompile(`^(|1|%|s|By|\{[a-z_]*[a-rt-z]\})$`) // an annotation is singular
	// OpenTelemetry keeps units and Prometheus's suffixes out of names.
	suffix = regexp.MustCompile(`[._](total|seconds|bytes|ms|ratio|sum|bucket)$`)
)

func TestDefinitionsFollowOpenTelemetrysNamingRules(t *testing.T) {
	all := semconv.All()
	for i, m := range all {
		for rule, holds := range map[string]bool{
			"is lower case, dotted and in a namespace": dotted.MatchString(m.Name) && strings.Contains(m.Name, ".") && len(m.Name) <= 255,
			"is outside the reserved otel namespace":   !strings.HasPrefix(m.Name, "otel."),
			"has no unit or suffix in its name":        !suffix.MatchString(m.Name),
			"has a base unit or an annotation":         unit.MatchString(m.Unit),
			"has a duration in seconds":                !strings.HasSuffix(m.Name, "duration") || m.Unit == "s",
			"has a kind":                               m.Kind != 0,
			"is described in sentences":                strings.HasSuffix(m.Description, "."),
			"is no gauge that ends in count":           m.Kind != semconv.KindGauge || !strings.HasSuffix(m.Name, "count"),
			"has rising buckets, if a histogram":       slices.IsSorted(m.Buckets) && (m.Kind == semconv.KindHistogram || m.Buckets == nil),
			"is defined once":                          !slices.ContainsFunc(all[:i], func(o semconv.Metric) bool { return o.Name == m.Name }),
			"is no other metric's namespace": !slices.ContainsFunc(all, func(o semconv.Metric) bool {
				return strings.HasPrefix(o.Name, m.Name+".")
			}),
		} {
			if !holds {
				t.Errorf("%s breaks the rule that a metric %s", m.Name, rule)
			}
		}
		for _, a := range slices.Concat(m.Identity, m.Attributes) {
			if !dotted.MatchString(string(a.Key)) || !strings.Contains(string(a.Key), ".") || a.Description == "" {
				t.Errorf("%s: attribute %q needs a dotted key in lower case and a description", m.Name, a.Key)
			}
			for _, value := range a.Values {
				if !dotted.MatchString(value) && value != "_OTHER" {
					t.Errorf("%s: %s=%s is not in snake case", m.Name, a.Key, value)
				}
			}
		}
	}
}

func TestAllHasEveryVariableAndEachIsNamedAfterItsMetric(t *testing.T) {
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	var declared, listed []string
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Values) == 1 && spec.Names[0].IsExported() {
				if _, ok := spec.Values[0].(*ast.CompositeLit); ok {
					declared = append(declared, strings.ToLower(spec.Names[0].Name))
				}
			}
		}
	}
	for _, m := range semconv.All() {
		listed = append(listed, strings.NewReplacer(".", "", "_", "").Replace(m.Name))
	}
	slices.Sort(declared)
	slices.Sort(listed)
	if diff := cmp.Diff(declared, listed); diff != "" {
		t.Errorf("-declared +listed:\n%s", diff)
	}
}

func TestAllReturnsACopy(t *testing.T) {
	for _, m := range semconv.All() {
		for _, a := range m.Attributes {
			clear(a.Values)
		}
		clear(m.Buckets)
	}
	if semconv.InflightReadUsage.Attributes[0].Values[0] != "used" || !slices.Contains(semconv.UploadDuration.Buckets, 30) {
		t.Error("changing the result of All changed a definition")
	}
}
