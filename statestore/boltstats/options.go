package boltstats

import (
	"fmt"
	"slices"
)

// Option configures a source.
type Option interface{ apply(*config) }

type config struct {
	buckets [][]string // paths, none of them inside another
	errs    []error
}

type optionFunc func(*config)

func (f optionFunc) apply(c *config) { f(c) }

// WithKeyCount counts the keys of a bucket, and of the buckets inside it, as
// owned entries. Further names are the path to a nested bucket. Repeat the option
// to add up several buckets. By default no keys are counted.
//
// A bucket that does not exist has no keys. As its name may be misspelt, that is
// logged once.
func WithKeyCount(bucket string, nested ...string) Option {
	path := append([]string{bucket}, nested...)
	return optionFunc(func(c *config) {
		if slices.Contains(path, "") {
			c.errs = append(c.errs, fmt.Errorf("WithKeyCount(%q): a bucket's name is empty", path))
		} else if !slices.ContainsFunc(c.buckets, func(other []string) bool { return within(path, other) }) {
			c.buckets = append(slices.DeleteFunc(c.buckets, func(other []string) bool { return within(other, path) }), path)
		}
	})
}

func within(path, outer []string) bool {
	return len(path) >= len(outer) && slices.Equal(path[:len(outer)], outer)
}
