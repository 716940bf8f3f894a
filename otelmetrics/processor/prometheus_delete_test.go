package processor_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
)

func answerAsAfterADeletion(w http.ResponseWriter, r *http.Request) {
	data := `{"resultType":"vector","result":[]}`
	if strings.HasSuffix(r.URL.Path, "/labels") {
		data = `["__name__"]`
	}
	_, _ = io.WriteString(w, `{"status":"success","data":`+data+`}`)
}

func TestEachRequestOfADeletionHasTheCurrentToken(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "Bearer fresh" {
			t.Errorf("%s got the token %q", r.URL.Path, got)
		}
		answerAsAfterADeletion(w, r)
	})
	w := prometheusWriter(t, server, processor.WithOTLPHeadersFunc(func(context.Context) (map[string]string, error) {
		return map[string]string{"Authorization": "Bearer fresh"}, nil
	}))
	must(t, w.Delete(t.Context(), queue.Deletion{End: time.Now(), Metrics: []string{"up"}}))
}

func TestASeriesThatAnotherPartitionWritesMeanwhileIsAMatch(t *testing.T) {
	var asked atomic.Int64
	w := prometheusWriter(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/labels") && asked.Add(1) == 1 {
			_, _ = io.WriteString(w, `{"status":"success","data":[]}`)
			return
		}
		answerAsAfterADeletion(w, r)
	}))
	must(t, w.Delete(t.Context(), queue.Deletion{End: time.Now(), Metrics: []string{"up"}}))
	if asked.Load() != 2 {
		t.Errorf("the index was asked %d times, want twice", asked.Load())
	}
}
