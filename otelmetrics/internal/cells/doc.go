// Package cells stores the values behind package instrument's handles, and
// decides how long each series lives. It imports the OpenTelemetry API only.
//
// A measurement takes one path:
//
//	Cell → output of each Stream → Point
//
// A [Cell] holds only what was recorded since the last collection. An [Index] has
// one scope's cells of one metric, and a [Family] has the indexes of all scopes
// of that name. A collection drains each cell into one output of each [Stream] in
// the family's [Plan]. An output is an exported series: it has the total, and
// for each reader of deltas what it has not read. Cells that a view merges, or
// that two scopes have in common, share an output, so a total never falls when
// a cell leaves.
//
// One lock guards all families and streams of a scope name. It is held for one
// metric at a time, and never while user code, a meter or the error handler runs.
// Recording does not take it.
package cells
