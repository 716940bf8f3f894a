package health

import (
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/otelmetrics/health/internal/history"
	"github.com/weir/weir/otelmetrics/health/internal/query"
	"github.com/weir/weir/semconv"
)

const (
	minTrendSamples = 4
	// minTrendFit is the share of a backlog's variance that a line must explain.
	// It keeps the rise and fall between rounds from passing for a trend.
	minTrendFit = 0.6
)

type tieringQueries struct{ backlog, pending, staleness *query.Bound }

func newTieringQueries(bind bindFunc) tieringQueries {
	return tieringQueries{
		bind(query.Past(semconv.TieringBacklog)), bind(query.Past(semconv.TieringTables, part(semconv.TieringTables, "pending"))),
		bind(query.Max(semconv.TieringStaleness)),
	}
}

func (a *advisor) adviseTiering(c component) []Advice {
	samples := a.tiering.backlog.Samples(c.group)
	if len(samples) < minTrendSamples || samples[0].Age < a.Window/2 {
		return []Advice{{
			Finding: TooLittleData, Value: float64(len(samples)),
			Message: fmt.Sprintf("There is too little data to judge the backlog of tiering manager %s.", c),
			Action: fmt.Sprintf("A trend needs %d samples of the backlog over %s. Workers report it in tiering.Result or tiering.Progress.",
				minTrendSamples, span(a.Window/2)),
		}}
	}
	backlog := samples[len(samples)-1].Value
	slope, fit := trend(samples)
	state := fmt.Sprintf("The backlog of tiering manager %s is %s records", c, digits(backlog))
	recently := inTheLast(a.Window)
	switch {
	case fit >= minTrendFit && slope > 0 && backlog > 0:
		return []Advice{{
			Finding: BacklogGrowing, Value: slope, Action: a.remedyForBacklog(c),
			Message: fmt.Sprintf("%s, and grew by %s a second %s: it is not catching up.", state, digits(slope), recently),
		}}
	case fit >= minTrendFit && slope < 0:
		outlook := "it has caught up"
		if backlog > 0 {
			outlook = "it is catching up, and will be empty in about " + unitSeconds.format(math.Ceil(backlog/-slope))
		}
		return []Advice{{
			Finding: BacklogShrinking, Value: slope,
			Message: fmt.Sprintf("%s, and shrank by %s a second %s: %s.", state, digits(-slope), recently, outlook),
			Action:  "Once it is empty, fewer workers (tiering.WithWorkers) may do.",
		}}
	case backlog > 0 && c.value(a.tiering.staleness) > a.TieringStaleness:
		return []Advice{{
			Finding: BacklogStuck, Value: backlog, Action: a.remedyForBacklog(c),
			Message: fmt.Sprintf("%s, with no trend %s, and a table is behind: it is not catching up.", state, recently),
		}}
	}
	return nil
}

// overdue is the lag, in freshness targets, that a table whose rounds go well stays under.
const overdue = 1.5

// remedyForBacklog recommends workers only if tables wait for them, or if it cannot be known whether they do.
func (a *advisor) remedyForBacklog(c component) string {
	const moreWorkers = "Run more workers (tiering.WithWorkers, or more processes that call tiering.Work)."
	pending := a.tiering.pending.Samples(c.group)
	var waited int
	for _, s := range pending {
		if s.Value > 0 {
			waited++
		}
	}
	// Tables that come due together wait for a moment, however many workers there are.
	shortOfWorkers := len(pending) == 0 || 3*waited >= len(pending)

	var stuck string
	if tables := a.tables[c.group]; len(tables) > 0 {
		worst := tables[0]
		isWaiting := shortOfWorkers && (worst.Pending == nil || *worst.Pending > 0)
		if worst.staleness > min(overdue, a.TieringStaleness) && !isWaiting {
			stuck = fmt.Sprintf("Look at table %s: it is %s behind and is not waiting for a worker, so its round is stuck, slow or failing.",
				quoted(worst.Name), unitSeconds.format(*worst.Lag))
		}
	}
	switch {
	case stuck != "" && waited > 0 && shortOfWorkers:
		return stuck + " Other tables wait for a worker meanwhile."
	case stuck != "":
		return stuck
	case shortOfWorkers:
		return moreWorkers
	}
	return "No table is kept waiting for a worker, so look at the rounds: they move less than is written. The card lists the tables' backlogs."
}

// trend fits a line by least squares, and returns its slope for each second and its R².
func trend(samples []history.Sample) (slope, fit float64) {
	// Measured from the first sample, a level backlog is exactly 0 however large it is.
	point := func(s history.Sample) (x, y float64) {
		return float64(samples[0].Age-s.Age) / float64(time.Second), s.Value - samples[0].Value
	}
	var meanX, meanY, xx, xy, yy float64
	for _, s := range samples {
		x, y := point(s)
		meanX, meanY = meanX+x/float64(len(samples)), meanY+y/float64(len(samples))
	}
	for _, s := range samples {
		x, y := point(s)
		x, y = x-meanX, y-meanY
		xx, xy, yy = xx+x*x, xy+x*y, yy+y*y
	}
	if xx == 0 || yy == 0 {
		return 0, 0
	}
	return xy / xx, xy * xy / (xx * yy)
}
