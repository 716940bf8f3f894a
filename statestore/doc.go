// Package statestore reports the size and health of a state store, at no cost
// to the scrape.
//
//	source := statestore.Func("map", func(context.Context) (statestore.Sample, error) {
//		mu.RLock()
//		defer mu.RUnlock()
//		return statestore.Sample{Owned: new(int64(len(sessions)))}, nil
//	})
//	monitor, err := statestore.New("sessions", source)
//	if err != nil {
//		return err
//	}
//	defer monitor.Close()
//
// A [Monitor] samples its [Source] in the background, and a collection reads the
// last sample from memory. The load on the store is therefore the same however
// many scrape, and however often. Packages boltstats and redisstats have sources
// for bbolt and for Redis or Valkey.
//
// Each node reports what it holds, and the backend adds the nodes up. Where only
// the cluster can tell its size, [WithClusterCount] asks it from the leader alone.
//
// When a store fails, hangs or panics, statestore.up goes to 0. Its last good
// figures stay for three intervals and are then withdrawn, while
// statestore.sample.age keeps rising. Each distinct error is logged
// once, until the store has answered again. Messages that differ only in words with
// digits, such as ports, count as the same. While a call hangs, each sample that falls
// due counts as a timeout, and what the call returns late is dropped.
package statestore
