// Package s3sink stores each batch of an uploader as one object in Amazon S3,
// or in a store that speaks its protocol.
//
//	sink, err := s3sink.New(s3.NewFromConfig(awsConfig), "shop-logs", "events/")
//	if err != nil {
//		return err
//	}
//	up, err := uploader.New("events", sink)
//
// An object's key is the prefix and then its batch's ID, which starts with the
// partition if there is one. Its body is the batch's data. One attempt is one
// request: the client's own retries are turned off for these calls, so that the
// uploader's metrics show every one.
//
// The sink needs the permission s3:PutObject, and s3:DeleteObject to discard. For
// conditional puts it needs s3:GetObject too: see [WithPutInput].
// S3 takes at most 5 GB in one request.
package s3sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/weir/weir/uploader"
)

const (
	maxKeyBytes = 1024
	// maxPrefixBytes is what the longest key leaves beside the shortest ID, a UUID.
	maxPrefixBytes = maxKeyBytes - 36
)

// Sink is an [uploader.Discarder] on one bucket and prefix. It is safe for concurrent use, and needs no closing.
type Sink struct {
	client         *s3.Client
	bucket, prefix string
	cfg            config
}

var _ uploader.Discarder = (*Sink)(nil)

// New returns a sink that stores batches through client, which it does not
// change. The prefix is used as it is: end it with a slash for a folder.
// New makes no request, so a missing bucket shows at the first batch.
func New(client *s3.Client, bucket, prefix string, opts ...Option) (*Sink, error) {
	switch {
	case client == nil:
		return nil, errors.New("s3sink: the client is nil")
	case strings.TrimSpace(bucket) == "":
		return nil, errors.New("s3sink: the bucket is empty")
	case strings.Contains(bucket, "/") && !strings.HasPrefix(bucket, "arn:"):
		return nil, errors.New("s3sink: the bucket must be a name or an ARN, not a URL or a path")
	case len(prefix) > maxPrefixBytes:
		return nil, fmt.Errorf("s3sink: the prefix has %d bytes, and S3's keys leave room for %d", len(prefix), maxPrefixBytes)
	case !utf8.ValidString(prefix):
		return nil, fmt.Errorf("s3sink: the prefix %q is not valid UTF-8", prefix)
	}
	s := &Sink{client: client, bucket: bucket, prefix: prefix}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&s.cfg)
		}
	}
	return s, nil
}

// Key returns the key at which a batch is stored in the bucket.
func (s *Sink) Key(batchID string) string { return s.prefix + batchID }

// Put stores the batch with one PutObject request. Throttling, 5xx answers, network
// errors and a failure to get credentials can be retried. An answer that a retry
// cannot change, such as access denied or a missing bucket, is [uploader.Permanent].
//
// Of the answers with a 3xx or 4xx status, these are retried: 307, 408, 429, throttling,
// RequestTimeout, IncompleteBody, BadDigest, OperationAborted, ConditionalRequestConflict,
// ExpiredToken, TokenRefreshRequired and RequestTimeTooSkewed.
func (s *Sink) Put(ctx context.Context, b uploader.Batch) error {
	if err := s.checkID(b.ID); err != nil {
		return err
	}
	var in s3.PutObjectInput
	for _, edit := range s.cfg.edits {
		edit(&in)
	}
	in.Bucket, in.Key = aws.String(s.bucket), aws.String(s.Key(b.ID))
	in.Body, in.ContentLength = bytes.NewReader(b.Data), aws.Int64(int64(len(b.Data)))
	_, err := s.client.PutObject(ctx, &in, withoutRetries)
	if keyIsTaken(&in, err) {
		return s.resolveConflict(ctx, &in, b, err)
	}
	return s.classify(b.ID, err)
}

// Discard deletes a batch's object. One that is absent is not an error. The
// uploader asks only once, so here the client's own retries stay on.
func (s *Sink) Discard(ctx context.Context, batchID string) error {
	if err := s.checkID(batchID); err != nil {
		return err
	}
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: aws.String(s.bucket), Key: aws.String(s.Key(batchID))})
	if _, code := answerOfS3(err); code == "NoSuchKey" { // S3 itself answers 204, but not every compatible store does
		return nil
	}
	return s.classify(batchID, err)
}

func withoutRetries(o *s3.Options) { o.Retryer = aws.NopRetryer{} }
