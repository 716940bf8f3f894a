package guard

import (
	"runtime"
	"strings"
	"sync"
)

// Callers knows the goroutines in which a guard's tasks run. It is for code that a task
// can reach through an interface with no context, and that must not wait for the task.
type Callers struct{ running sync.Map } // of goroutine numbers

// Any reports whether a task is running.
func (c *Callers) Any() bool {
	for range c.running.Range {
		return true
	}
	return false
}

// InTask reports whether the calling goroutine is that of a task.
func (c *Callers) InTask() bool {
	_, found := c.running.Load(goroutine())
	return found
}

func (c *Callers) enter() (leave func()) {
	number := goroutine()
	c.running.Store(number, nil)
	return func() { c.running.Delete(number) }
}

// goroutine returns the caller's number, which Go tells only in the first line of a stack trace.
func goroutine() string {
	var line [len("goroutine 18446744073709551615 ")]byte
	number, _, _ := strings.Cut(strings.TrimPrefix(string(line[:runtime.Stack(line[:], false)]), "goroutine "), " ")
	return number
}
