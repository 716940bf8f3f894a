package instrument

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/attrs"
	"github.com/weir/weir/otelmetrics/internal/binding"
	"github.com/weir/weir/otelmetrics/internal/cells"
	"github.com/weir/weir/semconv"
)

// Scope makes the handles of one component, and ends their series together.
type Scope struct {
	owner cells.Owner

	mu      sync.Mutex
	closed  bool
	indexes map[string][]*cells.Index // by name, in lower case
	closers []func()
	errs    []error
}

// NewScope returns a scope. Its name is OpenTelemetry's instrumentation scope:
// by convention the import path of the package that records.
func NewScope(name string, opts ...Option) *Scope {
	var c config
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&c)
		}
	}
	s := &Scope{indexes: map[string][]*cells.Index{}, owner: cells.Owner{
		Scope: attrs.RepairText(name), Attributes: c.attributes,
		SeriesLimit: c.seriesLimit, Expiry: c.expiry, ZeroStart: c.zeroStart,
	}}
	binding.Bind(&s.owner, c.provider)
	for _, err := range c.errs {
		s.fail(err)
	}
	return s
}

// Err returns the bad options and definitions so far, each of which was also
// logged. The handles of bad definitions do nothing.
func (s *Scope) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.errs...)
}

// Close ends all series of the scope. It calls each function given to
// [Scope.CounterFunc] or [Scope.CountersFunc] a last time, so do not hold a lock that those take.
// Closing again does nothing.
func (s *Scope) Close() error {
	s.mu.Lock()
	closers := s.closers
	s.closed, s.closers, s.indexes = true, nil, nil
	s.mu.Unlock()
	for _, closer := range slices.Backward(closers) {
		closer()
	}
	return nil
}

// These bound the memory of a scope that is given bad definitions in a loop.
const maxErrors, maxErrorBytes = 100, 2000

func (s *Scope) fail(err error) {
	err = fmt.Errorf("instrument: scope %.300s: %w", s.owner.Scope, err)
	if text := err.Error(); len(text) > maxErrorBytes { // it quotes something huge; its end says what is wrong
		err = errors.New(strings.ToValidUTF8(text[:maxErrorBytes/2]+"…"+text[len(text)-maxErrorBytes/2:], ""))
	}
	s.mu.Lock()
	fresh := len(s.errs) < maxErrors &&
		!slices.ContainsFunc(s.errs, func(e error) bool { return e.Error() == err.Error() })
	if fresh {
		s.errs = append(s.errs, err)
	}
	s.mu.Unlock()
	if fresh {
		s.owner.Report(err)
	}
}

// onClose runs closer at Close, or now if that has been.
func (s *Scope) onClose(closer func()) {
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.closers = append(s.closers, closer)
	}
	s.mu.Unlock()
	if closed {
		closer()
	}
}

// index returns the scope's series of m, or nil if m is bad or the scope closed.
func (s *Scope) index(m semconv.Metric, kind semconv.Kind, float bool) *cells.Index {
	// A new index checks the definition, whether or not it is then needed.
	made, err := s.owner.NewIndexes(kind, float, nil, m)
	if err != nil {
		s.fail(err)
		return nil
	}
	made[0].Declare()
	x := s.keep(strings.ToLower(m.Name), made[0])
	if x != made[0] {
		made[0].Close()
	}
	x.Seed(m.Attributes)
	return x
}

// keep returns the scope's index of that name and those attributes, which is x if it had none.
func (s *Scope) keep(name string, x *cells.Index) *cells.Index {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	if i := slices.IndexFunc(s.indexes[name], x.Matches); i >= 0 {
		return s.indexes[name][i]
	}
	s.indexes[name], s.closers = append(s.indexes[name], x), append(s.closers, x.Close)
	return x
}

// plain reports whether m has no attributes, as a handle without With needs.
func (s *Scope) plain(m semconv.Metric, instead string) bool {
	if len(m.Attributes) > 0 {
		s.fail(fmt.Errorf("metric %q: it has attributes, so use %s", m.Name, instead))
	}
	return len(m.Attributes) == 0
}
