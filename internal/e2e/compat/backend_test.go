package compat_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/e2e/servers"
)

// receive starts an OTLP/HTTP receiver that answers with the status that handle returns. It returns the endpoint.
func receive(t *testing.T, handle func(*collectorpb.ExportMetricsServiceRequest) int) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, err := decode(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable) // a sender that was stopped midway
			return
		}
		w.WriteHeader(handle(request))
	}))
	t.Cleanup(server.Close)
	return server.URL + "/v1/metrics"
}

func decode(r *http.Request) (request *collectorpb.ExportMetricsServiceRequest, err error) {
	body := io.Reader(r.Body)
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	request = new(collectorpb.ExportMetricsServiceRequest)
	return request, proto.Unmarshal(data, request)
}

// backend takes the numbers of the program "service", and fails the test if one is not as it was exported.
type backend struct {
	endpoint string

	mu     sync.Mutex
	answer func(number int64) int
	taken  []int64
	// After each refusal a sender may repeat what was taken, to learn whether the backend takes anything.
	repeatsAllowed int
}

func takeAll(int64) int { return http.StatusOK }

// takeRefuseFail takes the numbers below refuseFrom, refuses those below failFrom, and is down for the rest.
func takeRefuseFail(refuseFrom, failFrom int64) func(int64) int {
	return func(number int64) int {
		switch {
		case number < refuseFrom:
			return http.StatusOK
		case number < failFrom:
			return http.StatusBadRequest
		}
		return http.StatusServiceUnavailable
	}
}

func startBackend(t *testing.T, answer func(int64) int) *backend {
	t.Helper()
	b := &backend{answer: answer}
	b.endpoint = receive(t, func(request *collectorpb.ExportMetricsServiceRequest) int {
		b.mu.Lock()
		defer b.mu.Unlock()
		numbers := numbersIn(t, request)
		for _, number := range numbers {
			if status := b.answer(number); status != http.StatusOK {
				if status == http.StatusBadRequest {
					b.repeatsAllowed++
				}
				return status
			}
		}
		if len(numbers) == 1 && b.repeatsAllowed > 0 && slices.Contains(b.taken, numbers[0]) {
			b.repeatsAllowed--
			return http.StatusOK
		}
		b.taken = append(b.taken, numbers...)
		return http.StatusOK
	})
	return b
}

func numbersIn(t *testing.T, request *collectorpb.ExportMetricsServiceRequest) (numbers []int64) {
	for _, resource := range request.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			for _, m := range scope.GetMetrics() {
				if m.GetName() != "number" {
					continue // such as an earlier release's probe
				}
				point := m.GetGauge().GetDataPoints()[0]
				n := point.GetAsInt()
				if fmt.Sprint(point.GetTimeUnixNano()) != fmt.Sprint(n*int64(time.Second)) ||
					point.GetAttributes()[0].GetValue().GetStringValue() != strings.Repeat("é", 5000) ||
					resource.GetResource().GetAttributes()[0].GetValue().GetStringValue() != fmt.Sprint("shop", n%4) {
					t.Errorf("number %d has lost its time, its attribute or its resource", n)
				}
				numbers = append(numbers, n)
			}
		}
	}
	return numbers
}

func (b *backend) answerWith(answer func(int64) int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.answer, b.repeatsAllowed = answer, 0
}

func (b *backend) numbers() []int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.taken)
}

// waitFor waits until each of the numbers has arrived once, in any order, and no other.
func (b *backend) waitFor(t *testing.T, want []int64) {
	t.Helper()
	servers.Eventually(t, patience, func() error {
		if got := slices.Sorted(slices.Values(b.numbers())); !slices.Equal(got, want) {
			return fmt.Errorf("the backend has %v, want %v", got, want)
		}
		return nil
	})
}

// span returns the numbers from one to below another.
func span(from, to int64) (numbers []int64) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}
