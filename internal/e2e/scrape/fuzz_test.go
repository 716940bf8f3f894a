package scrape_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/scrapetest"
)

// judge reads a page with Prometheus's parsers, and makes the checks of its scrape loop and its storage.
// It is stricter than Prometheus in that nothing may stand twice.
func judge(page []byte, contentType string, scheme model.ValidationScheme, options textparse.ParserOptions) error {
	parser, err := textparse.New(page, contentType, labels.NewSymbolTable(), options)
	if err != nil {
		return err
	}
	seen, sound := map[string]bool{}, 0.0
	for {
		entry, err := parser.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		var identity string
		if entry == textparse.EntryType { //nolint:staticcheck // a switch would have to list every kind
			name, _ := parser.Type()
			identity = "the family " + string(name)
		} else if entry == textparse.EntrySeries || entry == textparse.EntryHistogram {
			series, at, value, err := judgeSample(parser, entry, scheme)
			if err != nil {
				return fmt.Errorf("%v: %w", series, err)
			}
			if name := series.Get(model.MetricNameLabel); name == "sound_own" || name == "sound_gathered" {
				sound += value
			}
			identity = fmt.Sprint(series.WithoutEmpty(), at, entry)
		}
		if seen[identity] || strings.HasPrefix(identity, `{__name__="up"}`) {
			return fmt.Errorf("%s stands twice", identity)
		}
		seen[identity] = identity != ""
	}
	if sound != 2 {
		return errors.New("a sound series is missing")
	}
	return nil
}

func judgeSample(parser textparse.Parser, entry textparse.Entry, scheme model.ValidationScheme) (series labels.Labels, at int64, value float64, err error) {
	var timestamp *int64
	if entry == textparse.EntrySeries {
		_, timestamp, value = parser.Series()
	} else if _, t, whole, fractional := parser.Histogram(); whole != nil {
		timestamp, err = t, whole.Validate()
	} else {
		timestamp, err = t, fractional.Validate()
	}
	if timestamp != nil {
		at = *timestamp
	}
	parser.Labels(&series)
	if _, twice := series.HasDuplicateLabelNames(); twice || !series.IsValid(scheme) {
		err = errors.New("its labels are invalid")
	}
	for e := (exemplar.Exemplar{}); parser.Exemplar(&e); {
		if _, twice := e.Labels.HasDuplicateLabelNames(); twice {
			err = fmt.Errorf("its exemplar %v has a label twice", e.Labels)
		}
	}
	return series, at, value, err
}

func judgeEachFormat(t *testing.T, h http.Handler) {
	for _, format := range scrapetest.Formats {
		for _, escaping := range scrapetest.Escapings {
			scheme := model.LegacyValidation
			if strings.HasSuffix(escaping, model.AllowUTF8) {
				scheme = model.UTF8Validation
			}
			w := scrapetest.Get(t, h, format+escaping)
			for _, options := range []textparse.ParserOptions{{IgnoreNativeHistograms: true}, {KeepClassicOnClassicAndNativeHistograms: true}} {
				if err := judge(w.Body.Bytes(), w.Header().Get("Content-Type"), scheme, options); err != nil {
					t.Fatalf("%s: %v, in:\n%q", format+escaping, err, w.Body)
				}
			}
		}
	}
}

// FuzzPage mixes its text and number into the lists of an awkward program.
func FuzzPage(f *testing.F) {
	for seed := range uint64(300) {
		f.Add(seed, "name", "By", "key", "text", 0.25)
	}
	f.Fuzz(func(t *testing.T, seed uint64, name, unit, key, text string, number float64) {
		if strings.Contains(name, "sound") {
			t.Skip("it could displace a series that the judge looks for")
		}
		reported, a := testkit.CaptureErrors(t), newAwkward(seed)
		for range 4 {
			a.names, a.units, a.keys = append(a.names, name), append(a.units, unit), append(a.keys, key)
			a.texts, a.numbers = append(a.texts, text), append(a.numbers, number)
		}
		h := a.program(t)
		judgeEachFormat(t, h)
		first := len(reported.Containing(""))
		for _, format := range scrapetest.Formats {
			scrapetest.Get(t, h, format)
		}
		if again := reported.Containing("")[first:]; len(again) > 0 {
			t.Errorf("reported again: %q", again)
		}
	})
}
