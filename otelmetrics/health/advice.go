package health

// Finding names what a piece of advice is about, and so what its value is.
type Finding string

// The findings.
const (
	// TooLittleData means that the component could not be judged, for good or
	// ill. Its value is the number of batches or backlog samples. A rule or an
	// objective of yours has this finding while its metric has no data.
	TooLittleData Finding = "too_little_data"
	// UploadsFail has the share of batches given up, from 0 to 1.
	UploadsFail Finding = "uploads_fail"
	// UploadsSlow has the p99 in seconds.
	UploadsSlow Finding = "uploads_slow"
	// BatchesSmall has the mean number of items in a batch.
	BatchesSmall Finding = "batches_small"
	// BacklogGrowing has the change of the tiering backlog, in records a second.
	BacklogGrowing Finding = "backlog_growing"
	// BacklogShrinking has the same, which is negative.
	BacklogShrinking Finding = "backlog_shrinking"
	// BacklogStuck has the records of a level backlog, while a table is behind.
	BacklogStuck Finding = "backlog_stuck"
	// StoreGrowing means that a state store only grows. It has the entries that
	// the store gains in a second, or the bytes if it does not count entries.
	StoreGrowing Finding = "store_growing"
	// NotWatched means that alerts cannot see everything, because a metric is over its
	// series limit, or a rule has too many results, or asks for an attribute or a bound that
	// no series has. Its value is the number of components that are known to be affected,
	// or the results that a rule with too many can have.
	NotWatched Finding = "not_watched"
)

// Advice is one finding about one component.
type Advice struct {
	Finding Finding `json:"finding"`
	// Component is the component's name, and Attributes are all of its attributes.
	Component  string            `json:"component"`
	Attributes map[string]string `json:"attributes"`
	// Value is what was measured.
	Value float64 `json:"value"`
	// Message says what was measured, and Action what to change.
	Message string `json:"message"`
	Action  string `json:"action"`
}

// nothingToJudge is the advice for a source that has so many series, and none of the service's work.
func nothingToJudge(series int) Advice {
	a := Advice{
		Finding: TooLittleData, Attributes: map[string]string{},
		Message: "There is too little data to judge the service's work: no request was measured yet, and no component has reported.",
		Action:  "Requests show here once httpmetrics, otelhttp or otelgrpc measures them. For any other metric, add health.WithRules or health.WithChart.",
	}
	if series == 0 {
		a.Action = "The source has given no metrics at all. Check that the monitor was given the provider that the service records on."
	}
	return a
}
