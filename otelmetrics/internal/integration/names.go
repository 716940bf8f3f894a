package integration

import (
	"fmt"
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/report"
)

// Other is recorded in place of a name that is not admitted.
const Other = "_OTHER"

const maxNames = 1000

// Names bounds the routes, hosts or methods of a metric at 1,000. The series limit
// would bound them too, but its overflow series has no status, and so hides failures.
type Names struct {
	metric       string
	idle         time.Duration // 0 is never
	seriesExpire func() bool   // histograms do so only on Weir's provider

	admitted atomic.Pointer[lastUses] // replaced under mu, and never changed
	mu       sync.Mutex
	swept    atomic.Int64 // the minute of the last search for idle names
	reported atomic.Bool
}

// lastUses has the minute in which each name was last used. It holds hashes, since a name may be long.
type lastUses map[uint64]*atomic.Int64

var seed = maphash.MakeSeed()

// Admit reports whether name may be an attribute's value. It takes no lock for a name that it knows.
func (n *Names) Admit(name string, now time.Time) bool {
	hash, minute := maphash.String(seed, name), now.Unix()/60
	admitted := n.load()
	if used := admitted[hash]; used != nil {
		if used.Load() != minute {
			used.Store(minute)
		}
		return true
	}
	sweep := len(admitted) >= maxNames && n.idle > 0 && n.swept.Swap(minute) != minute && n.seriesExpire()
	if (len(admitted) < maxNames || sweep) && n.add(hash, minute, sweep) {
		return true
	}
	if !n.reported.Load() && !n.reported.Swap(true) {
		report.Handle(fmt.Errorf("%s has %d different routes, hosts or methods, so further ones are recorded as %s", n.metric, maxNames, Other))
	}
	return false
}

func (n *Names) load() lastUses {
	if admitted := n.admitted.Load(); admitted != nil {
		return *admitted
	}
	return lastUses{}
}

func (n *Names) add(hash uint64, minute int64, sweep bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	admitted := maps.Clone(n.load())
	if sweep {
		maps.DeleteFunc(admitted, func(_ uint64, used *atomic.Int64) bool { return minute-used.Load() >= int64(n.idle/time.Minute) })
	}
	if admitted[hash] == nil {
		if len(admitted) >= maxNames {
			return false
		}
		admitted[hash] = new(atomic.Int64)
	}
	admitted[hash].Store(minute)
	n.admitted.Store(&admitted)
	return true
}
