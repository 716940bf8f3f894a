package exposition_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/prometheus/otlptranslator"

	"github.com/weir/weir/internal/testkit/scrapetest"
)

func TestTheAnswerIsCompressedAsTheClientPrefers(t *testing.T) {
	h := newHandler(t, bare, counters("orders", 5000, ""))
	want := scrapetest.Get(t, h, scrapetest.Text).Body.String()
	for accepted, encoding := range map[string]string{
		"": "", "identity": "", "*": "", "br": "", "gzip;q=0": "", "gzip;q=x": "", "gzip;q=0.5, identity": "",
		"gzip": "gzip", "GZIP": "gzip", "gzip, deflate, br, zstd": "gzip", "zstd;q=0.5, gzip ; q=0.6": "gzip", "br,gzip": "gzip",
		"zstd": "zstd", "zstd,gzip": "zstd", "gzip;q=0.9,zstd": "zstd",
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Accept-Encoding", accepted)
		if h.ServeHTTP(w, r); w.Header().Get("Content-Encoding") != encoding || len(w.Header().Values("Vary")) != 2 {
			t.Fatalf("%q is answered with %v", accepted, w.Header())
		}
		var body io.Reader = w.Body
		var err error
		switch encoding {
		case "gzip":
			body, err = gzip.NewReader(body)
		case "zstd":
			body, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
		}
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(body); err != nil || string(got) != want {
			t.Errorf("%q gives %d of %d bytes, and %v", accepted, len(got), len(want), err)
		}
	}
}

func TestAnAnswerThatMiddlewareCompressesIsNotCompressedTwice(t *testing.T) {
	h := newHandler(t, bare, counters("orders", 1, ""))
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Accept-Encoding", "zstd,gzip")
	w.Header().Set("Content-Encoding", "gzip")
	if h.ServeHTTP(w, r); w.Header().Get("Content-Encoding") != "gzip" || !strings.HasPrefix(w.Body.String(), "# HELP orders_total") {
		t.Errorf("the middleware is given %q, with %v", w.Body, w.Header())
	}
}

func TestProtobufCanBeAskedForAsText(t *testing.T) {
	h := newHandler(t, bare, counters("orders", 1, ""))
	for _, encoding := range []string{"text", "compact-text"} {
		body := scrapetest.Get(t, h, strings.Replace(scrapetest.Protobuf, "delimited", encoding, 1)).Body.String()
		if !strings.Contains(body, `"orders_total"`) || !strings.Contains(body, "COUNTER") {
			t.Errorf("%s gives %q", encoding, body)
		}
	}
}

func TestProtobufKeepsUTF8NamesForAPrometheusThatTakesThem(t *testing.T) {
	config := bare
	config.Translation = otlptranslator.NoTranslation
	h := newHandler(t, config, counters("shop.orders", 1, ""))
	const others = ";q=0.6,application/openmetrics-text;version=1.0.0;escaping=%s;q=0.5,text/plain;version=0.0.4;q=0.4,*/*;q=0.3"
	for accept, want := range map[string]string{
		fmt.Sprintf(others, "allow-utf-8"):                  "shop.orders",
		fmt.Sprintf(others, "underscores"):                  "shop_orders",
		fmt.Sprintf(";escaping=dots"+others, "allow-utf-8"): "shop_dot_orders",
		";q=0.6,*/*;q=0.3":                                  "shop_orders",
	} {
		if got := scrapetest.Families(t, h, scrapetest.Protobuf+accept)[0].GetName(); got != want {
			t.Errorf("%s gives %s, want %s", accept, got, want)
		}
	}
}
