package processor

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const nameLabel = "__name__"

// selector selects the series that have one of the names, or any if there is none, and all the labels.
// It quotes every name and value. PromQL's strings have Go's escapes.
func selector(names []string, labels map[string]string, more ...string) string {
	pattern := ".+"
	if len(names) > 0 {
		quoted := make([]string, len(names))
		for i, name := range names {
			quoted[i] = regexp.QuoteMeta(name)
		}
		pattern = strings.Join(quoted, "|")
	}
	matchers := []string{nameLabel + "=~" + strconv.Quote(pattern)}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		matchers = append(matchers, strconv.Quote(key)+"="+strconv.Quote(labels[key]))
	}
	return "{" + strings.Join(append(matchers, more...), ",") + "}"
}
