package cells

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// The keys are random, so values from outside cannot be chosen to collide.
var (
	hashKeys = [2]uint64{rand.Uint64(), rand.Uint64()}
	longSeed = maphash.MakeSeed()
)

// hashValues folds each value in with one wide multiplication. Attribute values
// are mostly short, and for those the call into maphash would be the larger cost.
func hashValues(values []string) uint64 {
	hash := hashKeys[0]
	for _, s := range values {
		var head, tail uint64
		switch n := len(s); {
		case n > 16:
			head = maphash.String(longSeed, s)
		case n >= 8:
			head, tail = word64(s), word64(s[n-8:])
		case n >= 4:
			head, tail = word32(s), word32(s[n-4:])
		case n > 0:
			head = uint64(s[0]) | uint64(s[n/2])<<8 | uint64(s[n-1])<<16
		}
		high, low := bits.Mul64(head^hashKeys[1], tail^hash)
		hash = high ^ low + uint64(len(s))
	}
	return hash
}

// equalValues is slices.Equal, without a call into the runtime for each short value.
func equalValues(a, b []string) bool {
	if len(a) != len(b) {
		return false
	}
	for i, s := range a {
		switch t, n := b[i], len(s); {
		case n != len(t):
			return false
		case n > 16:
			if s != t {
				return false
			}
		case n >= 8:
			if word64(s) != word64(t) || word64(s[n-8:]) != word64(t[n-8:]) {
				return false
			}
		case n >= 4:
			if word32(s) != word32(t) || word32(s[n-4:]) != word32(t[n-4:]) {
				return false
			}
		case n > 0:
			if s[0] != t[0] || s[n/2] != t[n/2] || s[n-1] != t[n-1] {
				return false
			}
		}
	}
	return true
}

func word32(s string) uint64 {
	_ = s[3] // one bounds check, and then one load
	return uint64(uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24)
}

func word64(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}
