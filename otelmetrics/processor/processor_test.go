package processor_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit/brokertest"
	"github.com/weir/weir/otelmetrics/processor"
	"github.com/weir/weir/otelmetrics/queue"
	"github.com/weir/weir/otelmetrics/queue/boltqueue"
)

var errDown = errors.New("the backend is down")

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAnOutageLosesNothingAndHoldsUpNoOtherWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, up, down := newRig(t), &store{t: t}, (&store{t: t}).failWith(errDown)
		r.publish(1)
		r.start(writers{"up": up, "down": down}, processor.WithBackoff(time.Second, 8*time.Second))
		r.publish(2, 3)
		pass(10 * time.Minute)
		up.want(1, 2, 3)
		times := down.times()
		for i := 1; i < len(times); i++ {
			want := time.Second << min(i-1, 3)
			if pause := times[i].Sub(times[i-1]); pause < want*3/4 || pause > min(want*5/4+1, 8*time.Second) {
				t.Fatalf("pause %d is %v, want about %v", i, pause, want)
			}
		}
		if logged := len(r.errors.Containing(errDown.Error())); logged < 1 || logged > 11 {
			t.Errorf("%d attempts were logged %d times", len(times), logged)
		}
		down.failWith(nil)
		pass(8 * time.Second)
		down.want(1, 2, 3)
		brokertest.Equal(t, "bytes held", r.queue.Stats().Bytes, 0)
	})
}

func TestRetryAfterOutlastsTheBackoffAndAFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := newRig(t), (&store{t: t}).failWith(processor.RetryAfter(errDown, time.Minute))
		m := r.start(writers{"a": s})
		r.publish(1)
		pass(time.Second)
		s.failWith(nil)
		wantError(t, m.Flush(t.Context()), errDown.Error())
		pass(58 * time.Second)
		s.want()
		pass(time.Second)
		s.want(1)
	})
}

func TestFlushCutsABackoffShortAndDoesNotWaitOutAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := newRig(t), (&store{t: t}).failWith(errDown)
		m := r.start(writers{"a": s}, processor.WithBackoff(math.MaxInt64, math.MaxInt64), processor.WithWriteTimeout(math.MaxInt64))
		r.publish(1, 2)
		pass(time.Minute)
		brokertest.Equal(t, "attempts", len(s.times()), 1)
		if err := m.Flush(t.Context()); !errors.Is(err, errDown) {
			t.Errorf("got %v", err)
		}
		s.failWith(nil)
		must(t, m.Flush(t.Context()))
		s.want(1, 2)
	})
}

func TestBadMessagesBlockNothingAndReplayToTheirWriterAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, other := newRig(t), &store{t: t}
		picky := &store{t: t, fail: func(value int64) error {
			switch value {
			case 2:
				return processor.Permanent(errors.New("no\r\ntwos" + strings.Repeat("é", 2000)))
			case 3:
				panic("no threes")
			}
			return nil
		}}
		r.start(writers{"picky": picky, "other": other})
		r.publish(1, 2, 3)
		for _, m := range []broker.Message{
			{Kind: broker.KindMetrics, Data: []byte("junk")},
			{Kind: "metrics.v9", Data: brokertest.Request(t, 9)},
			{Kind: broker.KindDelete, Data: []byte(`{"end":"2000-01-01T00:00:00Z","all":true,"except":"up"}`)},
		} {
			must(t, broker.DriverOf(r.queue).Publish(t.Context(), 0, m))
		}
		r.publish(4)
		synctest.Wait()
		picky.want(1, 4)
		r.metrics.AssertCounter("weir.processor.dead_letters", 2, attribute.String("error.type", "rejected"))
		r.metrics.AssertCounter("weir.processor.dead_letters", 6, attribute.String("error.type", "undecodable"))
		r.metrics.AssertCounter("weir.processor.messages", 6)

		picky.failWith(nil)
		for _, letter := range r.deadLetters() {
			if letter.Cause != "rejected" {
				continue
			}
			if len(letter.Reason) > broker.MaxReasonBytes || !strings.HasPrefix(letter.Reason, "no twos") && letter.Reason != "panic: no threes" {
				t.Errorf("the reason is %q", letter.Reason)
			}
			must(t, queue.Replay(t.Context(), r.queue, letter.ID))
		}
		synctest.Wait()
		picky.want(1, 4, 2, 3)
		other.want(1, 2, 3, 4)
		brokertest.Equal(t, "letters left", len(r.deadLetters()), 6)
	})
}

func TestAPartialSuccessIsCommittedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := newRig(t), (&store{t: t}).failWith(&processor.PartialError{RejectedPoints: 2, Message: "too old"})
		r.start(writers{"a": s})
		must(t, queue.Publish(t.Context(), r.queue, "shop", brokertest.Request(t, 1, 2, 3)))
		pass(time.Minute)
		brokertest.Equal(t, "attempts", len(s.times()), 1)
		r.metrics.AssertCounter("weir.processor.points", 1)
		r.metrics.AssertCounter("weir.processor.rejected_points", 2)
		brokertest.Equal(t, "logged", len(r.errors.Containing("too old")), 1)
	})
}

func TestADeletionKeepsItsPlaceAndIsSkippedByAWriterThatCannotDelete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, deleter, plain := newRig(t), &store{t: t}, &store{t: t}
		r.publish(1)
		_, err := queue.Delete(t.Context(), r.queue, queue.Deletion{All: true})
		must(t, err)
		r.publish(2)
		r.start(writers{"deleter": deleter, "plain": processor.WriterFunc(plain.Write)})
		synctest.Wait()
		deleter.want(1, -1, 2)
		plain.want(1, 2)
		brokertest.Equal(t, "logged", len(r.errors.Containing("cannot delete")), 1)
	})
}

func TestEachMessageIsWrittenOrCountedAsDroppedNeverBoth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := newRig(t, boltqueue.WithMaxBytes(64<<10)), (&store{t: t}).failWith(errDown)
		r.start(writers{"a": s})
		for i := range int64(30) {
			must(t, queue.Publish(t.Context(), r.queue, "shop", brokertest.Encode(t, brokertest.Gauges("shop", "level", time.Now(), 4000, i))))
			synctest.Wait()
		}
		s.failWith(nil)
		pass(time.Minute)
		dropped := r.queue.Stats().Dropped
		brokertest.Equal(t, "some were dropped", dropped > 0, true)
		s.want(brokertest.Count(30)[dropped:]...)
	})
}

func slowly(s *store, d time.Duration) processor.Writer {
	return processor.WriterFunc(func(ctx context.Context, request []byte) error {
		select {
		case <-time.After(d):
			return s.Write(ctx, request)
		case <-ctx.Done():
			return processor.Permanent(ctx.Err())
		}
	})
}

func TestShutdownFinishesAndCommitsTheWriteUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := newRig(t), &store{t: t}
		m := r.start(writers{"a": slowly(s, 3*time.Second)})
		r.publish(1, 2)
		synctest.Wait()
		timedOut, cancel := context.WithTimeout(t.Context(), 0)
		defer cancel()
		must(t, m.Shutdown(timedOut))
		s.want(1)
		r.metrics.AssertCounter("weir.processor.messages", 1)
		if err := m.Flush(t.Context()); !errors.Is(err, processor.ErrClosed) {
			t.Errorf("Flush after Shutdown: %v", err)
		}
		must(t, r.start(writers{"a": s}).Flush(t.Context()))
		s.want(1, 2)
	})
}

func TestShutdownKeepsItsDeadlineAndTheMessage(t *testing.T) {
	stuck := processor.WriterFunc(func(context.Context, []byte) error {
		time.Sleep(time.Minute)
		return errDown
	})
	for name, writer := range (writers{"heeds its context": slowly(nil, time.Hour), "ignores its context": stuck}) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, s := newRig(t), &store{t: t}
				m := r.start(writers{"a": writer})
				r.publish(1)
				synctest.Wait()
				r.start(writers{"a": s}) // stands by
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				start := time.Now()
				if err := m.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
					t.Errorf("got %v after %v", err, time.Since(start))
				}
				synctest.Wait()
				s.want(1)
				pass(time.Minute)
				brokertest.Equal(t, "dead letters", r.deadLetters(), nil)
			})
		})
	}
}

func TestNewNamesTheBadSetting(t *testing.T) {
	r, good := newRig(t), writers{"a": &store{}}
	for want, c := range map[string]struct {
		writers writers
		opt     processor.Option
	}{
		"no writer":        {},
		`name "a.b"`:       {writers: writers{"a.b": &store{}}},
		`name ""`:          {writers: writers{"": &store{}}},
		"writer a is nil":  {writers: writers{"a": nil}},
		"WithBackoff":      {good, processor.WithBackoff(time.Second, time.Millisecond)},
		"WithWriteTimeout": {good, processor.WithWriteTimeout(0)},
	} {
		_, err := processor.New(t.Context(), r.queue, c.writers, c.opt)
		wantError(t, err, "processor: ", want)
	}
}
