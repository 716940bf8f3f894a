// Package redisstats is a statestore source for Redis and Valkey, through your
// go-redis client.
//
//	source, err := redisstats.New(client)
//	if err != nil {
//		return err
//	}
//	monitor, err := statestore.New("sessions", source)
//
// A sample of one server is one INFO. It gives the keys of the client's database,
// as owned on a primary and as backup on a replica, the memory of the whole
// server, and the size of its append-only file if it has one. If INFO is denied
// or renamed, the keys come from DBSIZE and the role from HELLO or ROLE.
//
// A sample of a cluster is one CLUSTER INFO, and tells only whether it is up. Its
// size takes a command to every primary, so only the leader asks, on the slow schedule:
//
//	statestore.New("sessions", source, statestore.WithClusterCount(isLeader, source.ClusterCount))
//
// If CLUSTER INFO is denied, a sample is PING and CLUSTER SLOTS, which notices unassigned
// slots but not those on a failed node. A server that is loading its data is down.
//
// No command that this package sends takes longer with more keys.
package redisstats
