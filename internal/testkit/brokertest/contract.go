package brokertest

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/otelmetrics/queue"
)

const smallest = 64 << 10

var contract = map[string]func(*suite){
	"MessagesWaitForTheFirstSubscriber": func(s *suite) {
		q := s.openOne()
		s.publish(q, 1, 2, 3)
		Equal(s, "values", s.drain(q, "a", 0), []int64{1, 2, 3})
		s.wantNothing(s.subscribe(q, "a", 0))
	},

	"EachSubscriberHasItsOwnPosition": func(s *suite) {
		q := s.openOne()
		s.subscribe(q, "fast", 0)
		slow := s.subscribe(q, "slow", 0)
		s.publish(q, 1, 2, 3)
		Equal(s, "fast", s.drain(q, "fast", 0), []int64{1, 2, 3})
		s.take(slow)
		second := s.next(slow)
		Equal(s, "behind the second", second.Behind(), 1)
		Equal(s, "fast", s.position(q, "fast", 0), queue.Position{Subscriber: "fast", Committed: 3})
		Equal(s, "slow", s.position(q, "slow", 0), queue.Position{Subscriber: "slow", Committed: 1, Backlog: 2, Oldest: second.Message().Published})
	},

	"MessagesPositionsAndShapeSurviveReopening": func(s *suite) {
		q := s.open(broker.Shape{Partitions: 1, MaxBytes: 1 << 20}, nil)
		s.publish(q, 1, 2, 3)
		s.take(s.subscribe(q, "a", 0))
		Must(s, q.Close())
		_, err := s.opener(broker.Shape{Partitions: 2}, nil)
		WantError(s, err, "has 1 partitions, not 2")
		q = s.open(broker.Shape{}, nil)
		Equal(s, "limit", q.Stats().MaxBytes, 1<<20)
		Equal(s, "holds data", q.Stats().Bytes > 0, true)
		Must(s, q.Close())
		q = s.open(broker.Shape{MaxBytes: 2 << 20}, nil)
		Equal(s, "raised limit", q.Stats().MaxBytes, 2<<20)
		Equal(s, "values", s.drain(q, "a", 0), []int64{2, 3})
	},

	"OneSubscriptionAtATimeHoldsAMessage": func(s *suite) {
		q := s.openOne()
		s.publish(q, 1, 2)
		one, other := s.subscribe(q, "a", 0), s.subscribe(q, "a", 0)
		first := s.next(one)
		s.wantNothing(other)
		Equal(s, "held", first.Held(s.Context()), true)
		first.Release()
		Equal(s, "after a release", Values(s, s.take(other).Data), []int64{1})
		Equal(s, "after a commit", Values(s, s.take(one).Data), []int64{2})
	},

	"EachProducerStaysInOnePartitionInOrder": func(s *suite) {
		const partitions, producers, exports = 3, 8, 5
		q := s.open(broker.Shape{Partitions: partitions}, nil)
		var group sync.WaitGroup
		for producer := range int64(producers) {
			exporter, err := queue.NewExporter(s.Context(), q)
			Must(s, err)
			group.Go(func() {
				for i := range int64(exports) {
					rm := Gauges("service"+strconv.FormatInt(producer, 10), "level", time.Now(), 0, producer*exports+i)
					if err := exporter.Export(s.Context(), rm); err != nil {
						s.Error(err)
					}
				}
			})
		}
		group.Wait()
		var all []int64
		for partition := range partitions {
			values := s.drain(q, "a", partition)
			if len(values)%exports != 0 || len(values) == producers*exports {
				s.Errorf("partition %d has %v: a producer is split, or all are in one", partition, values)
			}
			all = append(all, values...)
		}
		slices.SortStableFunc(all, func(a, b int64) int { return int(a/exports - b/exports) })
		Equal(s, "values by producer", all, Count(producers*exports))
	},

	"ALargeExportIsSplitToFit": func(s *suite) {
		q := s.openOne()
		exporter, err := queue.NewExporter(s.Context(), q)
		Must(s, err)
		Must(s, exporter.Export(s.Context(), Gauges("shop", "level", time.Now(), 10_000, Count(450)...)))
		Equal(s, "several messages", q.Stats().Published > 1, true)
		Equal(s, "values", s.drain(q, "a", 0), Count(450))
	},

	"WhenFullTheOldestGoAndAreCounted": func(s *suite) {
		metrics := metrictest.New(s)
		q := s.open(broker.Shape{Partitions: 1, MaxBytes: smallest}, metrics)
		subscription := s.subscribe(q, "a", 0)
		var first broker.Delivery
		for i := range int64(30) {
			Must(s, queue.Publish(s.Context(), q, "shop", Encode(s, Gauges("shop", "level", time.Now(), 4000, i))))
			if i == 0 {
				first = s.next(subscription)
			}
		}
		Equal(s, "a dropped message is held", first.Held(s.Context()), false)
		first.Release()
		dropped := q.Stats().Dropped
		if dropped < 14 || dropped > 16 {
			s.Fatalf("dropped %d of 30, where about 15 fit", dropped)
		}
		Equal(s, "values", s.drain(q, "a", 0), Count(30)[dropped:])
		metrics.AssertCounter("weir.queue.published", 30)
		metrics.AssertCounter("weir.queue.dropped", float64(dropped))
		metrics.AssertGauge("weir.queue.limit", smallest)
		testkit.AssertEmitsExactly(s, metrics, s.scope, s.metrics...)
	},

	"DeliveredMessagesMakeRoomWithoutBeingCounted": func(s *suite) {
		q := s.open(broker.Shape{Partitions: 1, MaxBytes: smallest}, nil)
		subscription := s.subscribe(q, "a", 0)
		s.subscribe(q, "gone", 0)
		Must(s, queue.Forget(s.Context(), q, "gone"))
		WantError(s, queue.Forget(s.Context(), q, "gone"), "no subscriber gone")
		for i := range int64(30) {
			Must(s, queue.Publish(s.Context(), q, "shop", Encode(s, Gauges("shop", "level", time.Now(), 4000, i))))
			Equal(s, "value", Values(s, s.take(subscription).Data), []int64{i})
		}
		Equal(s, "dropped", q.Stats().Dropped, 0)
	},

	"ADeletionFollowsTheDataInEveryPartition": func(s *suite) {
		q := s.open(broker.Shape{Partitions: 2}, nil)
		s.publish(q, 1)
		before := time.Now()
		sent, err := queue.Delete(s.Context(), q, queue.Deletion{Metrics: []string{"level"}, End: before.Add(time.Hour)})
		Must(s, err)
		if sent.End.Before(before) || sent.End.After(time.Now()) {
			s.Errorf("the end is %v, not the time of publication", sent.End)
		}
		for partition := range 2 {
			subscription := s.subscribe(q, "a", partition)
			var last broker.Message
			for range s.position(q, "a", partition).Backlog {
				last = s.take(subscription)
			}
			got, err := broker.DecodeDeletion(last.Data)
			Must(s, err)
			Equal(s, "kind", last.Kind, broker.KindDelete)
			Equal(s, "deletion", queue.Deletion(got), sent)
		}
	},

	"DeadLettersAreListedReplayedAndDiscarded": func(s *suite) {
		q := s.open(broker.Shape{Partitions: 2}, nil)
		Equal(s, "at first", s.deadLetters(q), nil)
		letter := broker.DeadLetter{Subscriber: "a", Partition: 1, Cause: broker.CauseRejected, Reason: `400 "é" <b>`, Kind: broker.KindMetrics}
		for i := range byte(3) {
			letter.Data = []byte{i}
			Must(s, broker.DriverOf(q).AddDeadLetter(s.Context(), letter))
		}
		letters := s.deadLetters(q)
		letter.ID, letter.Time = 3, letters[2].Time
		Equal(s, "the last", letters[2], queue.DeadLetter(letter))
		Equal(s, "its time is recent", time.Since(letter.Time).Abs() < time.Hour, true)

		WantError(s, queue.Replay(s.Context(), q, 2), "no longer reads the topic")
		subscription := s.subscribe(q, "a", 1)
		Must(s, queue.Replay(s.Context(), q, 2))
		Must(s, queue.Discard(s.Context(), q, 3))
		Equal(s, "left", s.deadLetters(q), letters[:1])
		m := s.take(subscription)
		Equal(s, "replayed", m, broker.Message{Kind: broker.KindMetrics, Only: "a", Data: []byte{1}, Sequence: 1, Published: m.Published})
		for _, id := range []uint64{0, 2, 3, 99, math.MaxUint64} {
			if replay, discard := queue.Replay(s.Context(), q, id), queue.Discard(s.Context(), q, id); !errors.Is(replay, broker.ErrNoDeadLetter) ||
				!errors.Is(discard, broker.ErrNoDeadLetter) {
				s.Errorf("for ID %d got %v and %v, want ErrNoDeadLetter", id, replay, discard)
			}
		}
	},

	"AReplayPushesNothingOut": func(s *suite) {
		q := s.open(broker.Shape{Partitions: 1, MaxBytes: smallest}, nil)
		s.subscribe(q, "a", 0)
		const backlog = 15 // of 4 kB, which leave no room for the letter
		for i := range int64(backlog) {
			Must(s, queue.Publish(s.Context(), q, "shop", Encode(s, Gauges("shop", "level", time.Now(), 4000, i))))
		}
		Must(s, broker.DriverOf(q).AddDeadLetter(s.Context(), broker.DeadLetter{
			Subscriber: "a", Kind: broker.KindMetrics, Data: Encode(s, Gauges("shop", "level", time.Now(), 5000, backlog)),
		}))
		WantError(s, queue.Replay(s.Context(), q, 1), "the partition is full")
		Equal(s, "the backlog", s.drain(q, "a", 0), Count(backlog))
		Must(s, queue.Replay(s.Context(), q, 1))
		Equal(s, "replayed", s.drain(q, "a", 0), []int64{backlog})
		Equal(s, "dropped", q.Stats().Dropped, 0)
	},

	"DeadLettersAreBounded": func(s *suite) {
		q := s.open(broker.Shape{Partitions: 1, MaxBytes: smallest}, nil)
		const added = 30
		for i := range byte(added) {
			Must(s, broker.DriverOf(q).AddDeadLetter(s.Context(), broker.DeadLetter{
				Subscriber: "a", Kind: broker.KindMetrics, Cause: broker.CauseRejected,
				Reason: strings.Repeat("r", broker.MaxReasonBytes), Data: bytes.Repeat([]byte{i}, broker.DriverOf(q).MaxMessageBytes()),
			}))
		}
		letters := s.deadLetters(q)
		if len(letters) > 10 || letters[len(letters)-1].Data[0] != added-1 || q.Stats().Dropped != int64(added-len(letters)) {
			s.Errorf("%d letters are left and %d dropped, want the newest 10 at most and the others counted", len(letters), q.Stats().Dropped)
		}
	},

	"DeadLettersUseTheRoomThatTheBacklogLeaves": func(s *suite) {
		q := s.open(broker.Shape{Partitions: 1, MaxBytes: smallest}, nil)
		const each = 14 // of 4 kB, which nearly fill the topic
		for i := range byte(each) {
			Must(s, broker.DriverOf(q).AddDeadLetter(s.Context(), broker.DeadLetter{
				Subscriber: "a", Kind: broker.KindMetrics, Cause: broker.CauseRejected, Data: bytes.Repeat([]byte{i}, 4000),
			}))
		}
		Equal(s, "letters beside no backlog", len(s.deadLetters(q)), each)
		for i := range int64(each) {
			Must(s, queue.Publish(s.Context(), q, "shop", Encode(s, Gauges("shop", "level", time.Now(), 4000, i))))
		}
		// A broker may take a moment to give the room back.
		letters := s.deadLetters(q)
		for end := time.Now().Add(time.Minute); len(letters) > 4 && time.Now().Before(end); letters = s.deadLetters(q) {
			time.Sleep(50 * time.Millisecond)
		}
		if len(letters) == 0 || len(letters) > 4 || letters[len(letters)-1].Data[0] != each-1 {
			s.Errorf("%d letters are left, want the newest few", len(letters))
		}
		Equal(s, "values", s.drain(q, "a", 0), Count(each))
		Equal(s, "dropped", q.Stats().Dropped, int64(each-len(s.deadLetters(q))))
	},

	"CloseWakesThoseWhoWait": func(s *suite) {
		q := s.openOne()
		subscription, woken := s.subscribe(q, "a", 0), make(chan error)
		go func() {
			_, err := subscription.Next(s.Context())
			woken <- err
		}()
		s.wantNothing(s.subscribe(q, "b", 0))
		Must(s, q.Close())
		_, positionsErr := queue.Positions(s.Context(), q)
		for _, err := range []error{<-woken, queue.Publish(s.Context(), q, "shop", Request(s, 1)), positionsErr} {
			if !errors.Is(err, queue.ErrClosed) {
				s.Errorf("got %v, want ErrClosed", err)
			}
		}
	},
}
