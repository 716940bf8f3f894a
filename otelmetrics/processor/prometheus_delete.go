package processor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/otelmetrics/queue"
)

const (
	maxAnswerBytes = 1 << 20
	// Another partition may write older samples, or the first of a series, between a deletion and its check.
	deleteAttempts = 3
	deletePause    = 200 * time.Millisecond
)

// Delete deletes through the admin API, and then queries for what should be
// gone. Survivors are a [Permanent] error that names them, and so is a server
// without the admin API: the deletion becomes a dead letter, to be replayed.
//
// Only exact names are deleted. A name, or a set of attributes, that matches no series
// the server has known is a Permanent error too: orders does not delete orders_total.
func (w *PrometheusWriter) Delete(ctx context.Context, d queue.Deletion) error {
	if err := broker.Deletion(d).Check(); err != nil {
		return Permanent(fmt.Errorf("processor: %w", err))
	}
	period := period{time.UnixMilli(max(d.Start.UnixMilli(), 0)), time.UnixMilli(d.End.UnixMilli())}
	if period.end.Before(period.start) {
		return nil // it all lies before 1970, and OTLP has no such time
	}
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, w.deleteAndCheck(ctx, d, period) },
		backoff.WithBackOff(backoff.NewConstantBackOff(deletePause)), backoff.WithMaxTries(deleteAttempts))
	switch stopped := backoff.AsRetryError(err); {
	case err == nil:
		return nil
	case errors.Is(err, backoff.ErrExhausted):
		return Permanent(stopped.LastErr)
	default:
		return stopped.LastErr
	}
}

// period includes both its ends.
type period struct{ start, end time.Time }

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// deleteAndCheck is one attempt for [backoff.Retry], which repeats it only if series survive or none matched.
func (w *PrometheusWriter) deleteAndCheck(ctx context.Context, d queue.Deletion, period period) error {
	selected := selector(d.Metrics, d.Attributes)
	form := url.Values{"match[]": {selected}, "start": {timestamp(period.start)}, "end": {timestamp(period.end)}}
	if _, err := w.request(ctx, "/api/v1/admin/tsdb/delete_series", form); err != nil {
		return backoff.Permanent(err)
	}
	survivors, err := w.survivors(ctx, selected, period)
	if err != nil {
		return backoff.Permanent(err)
	}
	if len(survivors) > 0 {
		return fmt.Errorf("%s survive the deletion at %s: Prometheus keeps samples that came out of order "+
			"until it has compacted them, so replay the deletion later", strings.Join(survivors, ", "), w.api)
	}
	unmatched, err := w.unmatched(ctx, d)
	if err != nil {
		return backoff.Permanent(err)
	}
	if len(unmatched) > 0 {
		return fmt.Errorf("no series at %s matches %s: spell names and attributes as Prometheus does, "+
			"such as orders_total for orders, and job for service.name", w.api, strings.Join(unmatched, " or "))
	}
	return nil
}

// survivors counts, by name, the series that have a sample in the period, and returns the largest
// counts. It reads samples, because the series API also lists series that have none left.
func (w *PrometheusWriter) survivors(ctx context.Context, selected string, period period) (counts []string, _ error) {
	// A range leaves out its first instant.
	query := fmt.Sprintf("topk(5, count by (%s) (last_over_time(%s[%dms])))", nameLabel, selected, period.end.Sub(period.start).Milliseconds()+1)
	found, err := ask[struct {
		Result []struct {
			Metric map[string]string
			Value  [2]json.Number // the time, and the count
		}
	}](ctx, w, "/api/v1/query", url.Values{"query": {query}, "time": {timestamp(period.end)}})
	for _, s := range found.Result {
		counts = append(counts, fmt.Sprintf("%s series of %s", s.Value[1], s.Metric[nameLabel]))
	}
	return counts, err
}

// unmatched returns a selector for each part of d that the server's index knows no series of.
// The index keeps deleted series, so each partition's copy of a deletion gets the same answer.
func (w *PrometheusWriter) unmatched(ctx context.Context, d queue.Deletion) (selectors []string, _ error) {
	if d.All {
		return nil, nil
	}
	// A resource's attributes are only on target_info, and deleting that removes no measurement.
	wanted := []string{selector(nil, d.Attributes, nameLabel+`!="target_info"`)}
	if len(d.Metrics) > 0 {
		wanted = nil
	}
	for _, name := range d.Metrics {
		wanted = append(wanted, selector([]string{name}, d.Attributes))
	}
	for _, selected := range wanted {
		labels, err := ask[[]string](ctx, w, "/api/v1/labels", url.Values{"match[]": {selected}})
		if err != nil {
			return nil, err
		}
		if len(labels) == 0 {
			selectors = append(selectors, selected)
		}
	}
	return selectors, nil
}

// ask returns the data of an answer of the query API.
func ask[Data any](ctx context.Context, w *PrometheusWriter, path string, form url.Values) (Data, error) {
	var answer struct {
		Status string
		Data   Data
	}
	body, err := w.request(ctx, path, form)
	if err == nil && (json.Unmarshal(body, &answer) != nil || answer.Status != "success") {
		err = Permanent(fmt.Errorf("the deletion could not be checked: %s does not answer queries as Prometheus does", w.api))
	}
	return answer.Data, err
}

func (w *PrometheusWriter) request(ctx context.Context, path string, form url.Values) ([]byte, error) {
	body, status, err := w.attempt(ctx, path, form)
	if err == nil || otlp.ClassOfStatus(status) != otlp.Rejected {
		return body, err
	}
	// As for a write, a refusal counts only if the server takes other data. It may just have recovered, so it is asked again.
	if _, probeErr := w.sender.Send(ctx, otlp.Blank()); probeErr != nil {
		return nil, fmt.Errorf("%s, and a write fails too: %w", err.Error(), probeErr)
	}
	body, _, err = w.attempt(ctx, path, form)
	return body, err
}

func (w *PrometheusWriter) attempt(ctx context.Context, path string, form url.Values) (body []byte, status int, err error) {
	fail := func(class otlp.Class, wait time.Duration, text string) error {
		return &classedError{error: fmt.Errorf("POST %s%s: %s", w.api, path, w.sender.Redact(text)), class: class, wait: wait}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.api.String()+path, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, 0, fail(otlp.Other, 0, err.Error())
	}
	request.URL.RawQuery = w.api.Query
	headers, err := w.sender.Headers(ctx)
	if err != nil {
		return nil, 0, fail(otlp.Unauthenticated, 0, err.Error())
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(headers["host"], request.Host)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := w.client.Do(request)
	if err != nil {
		return nil, 0, fail(otlp.Unavailable, 0, errors.Unwrap(err).Error())
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	switch {
	case err != nil:
		return nil, 0, fail(otlp.Unavailable, 0, err.Error())
	case response.StatusCode/100 == 2:
		return body, response.StatusCode, nil
	}
	class := otlp.ClassOfStatus(response.StatusCode)
	// A backend may well take writes and have no admin API. Waiting for one would hold up all later data.
	if class == otlp.Other || strings.Contains(string(body), "admin APIs disabled") {
		class = otlp.Rejected
	}
	return nil, response.StatusCode, fail(class, otlp.RetryAfter(response.Header), response.Status+" "+string(body))
}
