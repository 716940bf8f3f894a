package natsqueue

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/broker"
)

func (t *topic) Publish(ctx context.Context, partition int, m broker.Message) error {
	if partition < 0 || partition >= len(t.partitions) {
		return t.describe(final{fmt.Errorf("there is no partition %d", partition)})
	}
	header := nats.Header{kindHeader: {m.Kind}}
	if m.Only != "" {
		header.Set(writerHeader, m.Only)
	}
	err := t.store(ctx, t.partitions[partition], header, m.Data)
	if err == nil {
		t.count(func(s *broker.Stats) { s.Published++ })
	}
	return err
}

// store repeats a message under the same ID, so that JetStream keeps it once.
func (t *topic) store(ctx context.Context, s *stream, header nats.Header, data []byte) error {
	header.Set(jetstream.MsgIDHeader, rand.Text())
	return t.retry(ctx, func(ctx context.Context) error {
		for {
			_, err := t.js.PublishMsg(ctx, &nats.Msg{Subject: s.subject, Header: header, Data: data})
			if !isFull(err) {
				return err
			}
			// The server may remember the ID of a message that it refused.
			header.Set(jetstream.MsgIDHeader, rand.Text())
			if err := t.makeRoom(ctx, s, int64(len(data)), !s.dead && header.Get(writerHeader) != ""); err != nil {
				return err
			}
		}
	})
}

func isFull(err error) bool {
	return codeOf(err) == codeStoreFailed && strings.Contains(err.Error(), "maximum bytes")
}

// makeRoom removes what was delivered, or lets dead letters borrow room. Failing that, it drops the oldest messages.
func (t *topic) makeRoom(ctx context.Context, s *stream, size int64, replayed bool) error {
	if removed, err := t.removeDelivered(ctx, s); err != nil || removed > 0 {
		return err
	}
	info, err := t.info(ctx, s.name)
	if err != nil {
		return err
	}
	if s.dead {
		if started, err := t.startBorrowing(ctx, info.Config); started || err != nil {
			return err
		}
	}
	if size > info.Config.MaxBytes-broker.Envelope {
		return final{fmt.Errorf("a message of %d bytes does not fit in stream %s", size, s.name)}
	}
	state := info.State
	lacking := toInt(state.Bytes) + size - info.Config.MaxBytes
	if state.Msgs == 0 || lacking < -broker.Envelope {
		return nil // another process has made room
	}
	if replayed {
		return final{broker.ErrFull}
	}
	return t.dropOldest(ctx, s, state, lacking)
}

// dropOldest removes at least one message, and counts what it removes. Sizes are known only
// on average, so it takes half of what seems to be lacking and may have to be called again.
func (t *topic) dropOldest(ctx context.Context, s *stream, state jetstream.StreamState, lacking int64) error {
	messages := max(1, uint64(max(lacking, 0))/(state.Bytes/state.Msgs)/2)
	dropped, err := t.purge(ctx, s, state.FirstSeq+messages)
	t.count(func(s *broker.Stats) { s.Dropped += dropped })
	if dropped > 0 {
		t.reports.Report("dropped", t.describe(final{broker.ErrDropped}))
	}
	return err
}

// removeDelivered removes what every subscriber has committed. With no subscriber it keeps everything.
func (t *topic) removeDelivered(ctx context.Context, s *stream) (removed int64, err error) {
	consumers, err := t.consumers(ctx, s)
	if err != nil || len(consumers) == 0 {
		return 0, err
	}
	slowest := consumers[0].AckFloor.Stream
	for _, c := range consumers {
		slowest = min(slowest, c.AckFloor.Stream)
	}
	info, err := t.info(ctx, s.name)
	if err != nil || info.State.Msgs == 0 || slowest < info.State.FirstSeq {
		return 0, err
	}
	return t.purge(ctx, s, slowest+1)
}

func (t *topic) removeAllDelivered(ctx context.Context) (removed int64, err error) {
	for _, s := range t.partitions {
		n, err := t.removeDelivered(ctx, s)
		if removed += n; err != nil {
			return removed, err
		}
	}
	return removed, nil
}

// purge removes the messages before a number above 1. The client's own Purge does
// not say how many went, and with several publishers only the server knows.
func (t *topic) purge(ctx context.Context, s *stream, before uint64) (int64, error) {
	reply, err := t.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.PURGE."+s.name, fmt.Appendf(nil, `{"seq":%d}`, before))
	if err != nil {
		return 0, err
	}
	var answer struct {
		Error  *jetstream.APIError `json:"error"`
		Purged int64               `json:"purged"`
	}
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return 0, err
	}
	if answer.Error != nil {
		return 0, answer.Error
	}
	return answer.Purged, nil
}
