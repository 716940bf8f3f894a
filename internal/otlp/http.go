package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
)

const protobufType = "application/x-protobuf"

type httpTransport struct {
	config Config
	client atomic.Pointer[http.Client]
}

func newHTTPTransport(c Config) *httpTransport {
	t := &httpTransport{config: c}
	t.client.Store(c.HTTPClient())
	return t
}

// HTTPClient returns a client with the TLS settings. It follows no redirect,
// which could take the headers to another host or out of TLS.
func (c Config) HTTPClient() *http.Client {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     c.currentTLS(),
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     90 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
		// Without pings, a connection whose peer vanished would take every later request.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
	}
	if c.Socket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dialSocket(ctx) }
	}
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func (c Config) dialSocket(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", c.Socket)
}

func (t *httpTransport) send(ctx context.Context, request []byte, headers map[string]string) (Partial, *Error) {
	r, err := t.newRequest(ctx, request, headers)
	if err != nil {
		return Partial{}, &Error{Class: Other, answer: withoutURL(err)}
	}
	response, err := t.client.Load().Do(r) //nolint:gosec // The address is the user's own setting.
	if err != nil {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			t.client.Swap(t.config.HTTPClient()).CloseIdleConnections() // the file of authorities may have been renewed
		}
		return Partial{}, &Error{Class: Unavailable, answer: withoutURL(err)}
	}
	defer response.Body.Close()
	body, readErr := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	contentType := strings.ToLower(response.Header.Get("Content-Type"))
	isProtobuf := strings.HasPrefix(contentType, protobufType)
	if response.StatusCode/100 == 2 {
		if readErr != nil && !isProtobuf { // it may have been the start of a web page
			return Partial{}, &Error{Class: Unavailable, answer: response.Status + " with an answer that broke off: " + readErr.Error()}
		}
		partial, notOne := acknowledgement(contentType, body)
		if notOne != "" {
			return Partial{}, &Error{Class: Other, answer: response.Status + " " + contentType + " is no OTLP acknowledgement, but " + notOne + ": " + string(body)}
		}
		return partial, nil
	}
	detail := string(body)
	if status := new(statuspb.Status); isProtobuf && proto.Unmarshal(body, status) == nil {
		detail = status.GetMessage()
	}
	return Partial{}, &Error{
		Class: ClassOfStatus(response.StatusCode), RetryAfter: RetryAfter(response.Header), answer: response.Status + " " + detail,
		throttled: response.StatusCode == http.StatusTooManyRequests, tooLarge: response.StatusCode == http.StatusRequestEntityTooLarge,
		forbidden: response.StatusCode == http.StatusForbidden,
	}
}

func (t *httpTransport) newRequest(ctx context.Context, body []byte, headers map[string]string) (*http.Request, error) {
	if t.config.Gzip {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(body)
		if err = errors.Join(err, w.Close()); err != nil {
			return nil, err
		}
		body = packed.Bytes()
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, t.config.url(), bytes.NewReader(body)) //nolint:gosec // As above.
	if err != nil {
		return nil, err
	}
	r.URL.RawQuery = t.config.Query
	// Signed requests and virtual hosts expect the Host header without a default port.
	if t.config.TLS != nil {
		r.Host = strings.TrimSuffix(r.Host, ":443")
	} else {
		r.Host = strings.TrimSuffix(r.Host, ":80")
	}
	r.Header.Set("User-Agent", userAgent())
	for name, value := range headers {
		if r.Header.Set(name, value); name == "host" {
			r.Host = value
		}
	}
	r.Header.Set("Content-Type", protobufType)
	if t.config.Gzip {
		r.Header.Set("Content-Encoding", "gzip")
	}
	return r, nil
}

func (t *httpTransport) close() { t.client.Load().CloseIdleConnections() }

func withoutURL(err error) string {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return err.Error()
}

// ClassOfStatus classes an HTTP status that is not a success.
func ClassOfStatus(code int) Class {
	switch code {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return Unavailable
	case http.StatusRequestTimeout:
		return Timeout
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		return Unauthenticated
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return Other
	}
	if code > http.StatusNetworkAuthenticationRequired {
		return Unavailable // a proxy's own codes, such as 524 for an answer that never came
	}
	if code < http.StatusBadRequest {
		return Other
	}
	return Rejected
}

// RetryAfter reads the header of that name, in seconds or as a date. Without one it is 0,
// and it is at most [MaxRetryAfter].
func RetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(value, 10, 64); err == nil {
		return time.Duration(max(0, min(seconds, int64(MaxRetryAfter/time.Second)))) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(max(0, time.Until(date)), MaxRetryAfter)
	}
	return 0
}
