package processor_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/internal/testkit/otlptest"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
)

func writerTo(t *testing.T, receiver *otlptest.Receiver, opts ...processor.WriterOption) processor.Writer {
	return otlpWriter(t, receiver.Addr, append(opts, processor.WithOTLPProtocol(receiver.Protocol()))...)
}

// arrived returns the values of the gauge "level", in the order of arrival.
func arrived(receiver *otlptest.Receiver) (values []int64) {
	for _, m := range receiver.Metrics("level") {
		for _, p := range m.GetGauge().GetDataPoints() {
			values = append(values, p.GetAsInt())
		}
	}
	return values
}

func TestABacklogOutlastsABackendThatRefusesEverything(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		r := newRig(t)
		r.publish(brokertest.Count(70)...)
		receiver.SetAnswer(otlptest.RefuseAll(codes.Internal))
		m := r.start(writers{"a": writerTo(t, receiver)})
		for range 20 {
			wantError(t, m.Flush(t.Context()), "refuses other data too")
		}
		receiver.SetAnswer(nil)
		must(t, m.Flush(t.Context()))
		brokertest.Equal(t, "arrived", arrived(receiver), brokertest.Count(70))
		brokertest.Equal(t, "dead letters", r.deadLetters(), nil)
	})
}

func TestOnlyTheRefusedMetricBecomesADeadLetter(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		r := newRig(t)
		rm := brokertest.Gauges("shop", "level", time.Now(), 0, 1, 2)
		rm.ScopeMetrics = append(rm.ScopeMetrics, brokertest.Gauges("shop", "odd", time.Now(), 0, 8, 9).ScopeMetrics...)
		must(t, queue.Publish(t.Context(), r.queue, "shop", brokertest.Encode(t, rm)))
		r.publish(3)
		receiver.SetAnswer(otlptest.RefuseMetrics(codes.Internal, "odd"))
		m := r.start(writers{"a": writerTo(t, receiver)})
		must(t, m.Flush(t.Context()))
		r.metrics.AssertCounter("weir.processor.points", 3)
		letters := r.deadLetters()
		if len(letters) != 1 {
			t.Fatalf("the dead letters are %v", letters)
		}
		wantError(t, errors.New(letters[0].Reason), `metric "odd"`)

		receiver.SetAnswer(nil)
		must(t, queue.Replay(t.Context(), r.queue, letters[0].ID))
		must(t, m.Flush(t.Context()))
		values := slices.Sorted(slices.Values(arrived(receiver))) // the search repeats a point as its control
		brokertest.Equal(t, "arrived", slices.Compact(values), []int64{1, 2, 3})
		brokertest.Equal(t, "replayed", receiver.Totals("odd"), map[string]int64{"odd 0": 8, "odd 1": 9})
	})
}

func TestAnOutageWithinAMessageRepeatsNoPartEvenThroughAWriterOfTheUsers(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		r := newRig(t)
		must(t, queue.Publish(t.Context(), r.queue, "shop", brokertest.Request(t, brokertest.Count(50)...)))
		receiver.SetAnswer(otlptest.RefuseIf(codes.Unavailable, func(otlptest.Request) bool { return receiver.Attempts()%2 == 0 }))
		m := r.start(writers{"a": processor.WriterFunc(writerTo(t, receiver, processor.WithOTLPMaxRequestPoints(10)).Write)})
		for attempt := 0; m.Flush(t.Context()) != nil && attempt < 20; attempt++ {
			continue
		}
		brokertest.Equal(t, "arrived", arrived(receiver), brokertest.Count(50))
		brokertest.Equal(t, "requests", len(receiver.Requests()), 5)
	})
}

func TestAMessageThatIsTooLargeArrivesInParts(t *testing.T) {
	otlptest.EachProtocol(t, func(t *testing.T, receiver *otlptest.Receiver) {
		r := newRig(t)
		must(t, queue.Publish(t.Context(), r.queue, "shop", brokertest.Encode(t, brokertest.Gauges("shop", "level", time.Now(), 500, brokertest.Count(4000)...))))
		receiver.SetAnswer(otlptest.LimitBytes(512 << 10))
		must(t, r.start(writers{"a": writerTo(t, receiver)}).Flush(t.Context()))
		brokertest.Equal(t, "arrived", arrived(receiver), brokertest.Count(4000))
	})
}

func TestAHeadersFuncThatHangsOrPanicsIsAnOutage(t *testing.T) {
	r, receiver := newRig(t), otlptest.Start(t, otlptest.GRPC, nil)
	r.publish(1)
	var calls atomic.Int64
	release := make(chan struct{})
	defer close(release)
	m := r.start(writers{"a": writerTo(t, receiver, processor.WithOTLPHeadersFunc(func(context.Context) (map[string]string, error) {
		switch calls.Add(1) {
		case 1:
			<-release
		case 2:
			panic("no vault")
		}
		return map[string]string{"X-Key": "fresh"}, nil
	}))}, processor.WithWriteTimeout(time.Second))
	for attempt := 0; m.Flush(t.Context()) != nil && attempt < 20; attempt++ {
		continue
	}
	brokertest.Equal(t, "arrived", arrived(receiver)[:1], []int64{1})
	brokertest.Equal(t, "header", receiver.Requests()[0].Header.Get("X-Key"), "fresh")
	brokertest.Equal(t, "reports", len(r.errors.Containing("WithOTLPHeadersFunc: it has not returned")), 1)
}

func TestWritersNameABadOption(t *testing.T) {
	for want, opt := range map[string]processor.WriterOption{
		"WithOTLPHeadersFunc": processor.WithOTLPHeadersFunc(nil), "WithOTLPMaxRequestBytes": processor.WithOTLPMaxRequestBytes(1),
		"WithOTLPMaxRequestPoints": processor.WithOTLPMaxRequestPoints(0),
	} {
		_, err := processor.NewOTLPWriter("localhost", opt)
		wantError(t, err, want)
		_, err = processor.NewPrometheusWriter("http://localhost", opt)
		wantError(t, err, want)
	}
}
