package instrument_test

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

type saleOutcome string

type sale struct {
	Outcome saleOutcome `values:"paid, declined,"`
	Region  string      `attr:"cloud.region" json:"region"`
	Status  int
	gift    bool
}

func familyScope(t *testing.T, opts ...instrument.Option) (*instrument.Scope, *metrictest.Provider) {
	t.Parallel()
	metrics := metrictest.New(t)
	return instrument.NewScope("shop", append(opts, instrument.WithMeterProvider(metrics))...), metrics
}

func TestEachKindOfFamilyExportsItsFieldsWithTheirTypes(t *testing.T) {
	scope, metrics := familyScope(t)
	a := sale{Outcome: "paid", Region: "eu", Status: 200, gift: true}
	instrument.CounterBy[sale](scope, semconv.Metric{Name: "counter"}).With(a).Inc()
	instrument.FloatCounterBy[sale](scope, semconv.Metric{Name: "float"}).With(a).Add(0.5)
	instrument.UpDownCounterBy[sale](scope, semconv.Metric{Name: "updown"}).With(a).Dec()
	instrument.HistogramBy[sale](scope, semconv.Metric{Name: "histogram"}).With(a).Record(3)
	gauges := instrument.GaugeBy[sale](scope, semconv.Metric{Name: "gauge"})
	gauges.With(a).Inc()
	gauges.With(a).Inc()
	gauges.With(sale{}).Dec()

	want := []attribute.KeyValue{
		attribute.String("outcome", "paid"), attribute.String("cloud.region", "eu"), attribute.Int("status", 200), attribute.Bool("gift", true),
	}
	metrics.AssertCounter("counter", 1, want...)
	metrics.AssertCounter("float", 0.5, want...)
	metrics.AssertCounter("updown", -1, want...)
	metrics.AssertHistogram("histogram", 1, 3, want...)
	metrics.AssertGauge("gauge", 2, want...)
	zero := []attribute.KeyValue{attribute.Int("status", 0), attribute.Bool("gift", false)}
	if got := metrics.Series("gauge", zero...); len(got) != 1 || got[0].Value != -1 || got[0].Attributes.Len() != len(zero) {
		t.Errorf("the zero struct gives %v", got)
	}
}

func TestMetricIsTheWholeDefinitionAndSharesSeriesWithAVec(t *testing.T) {
	scope, metrics := familyScope(t)
	family := instrument.GaugeBy[sale](scope, semconv.Metric{Name: "sales", Unit: "{sale}"})
	family.Metric().Attributes[0].Values[0] = "changed"
	want := semconv.Metric{Name: "sales", Unit: "{sale}", Kind: semconv.KindGauge, Attributes: []semconv.Attribute{
		{Key: "outcome", Values: []string{"paid", "declined"}}, {Key: "cloud.region"},
		{Key: "status", Type: attribute.INT64}, {Key: "gift", Type: attribute.BOOL},
	}}
	vec := scope.GaugeVec(family.Metric())
	if !reflect.DeepEqual(family.Metric(), want) || !reflect.DeepEqual(vec.Metric(), want) {
		t.Errorf("the family has %+v, and the Vec %+v", family.Metric(), vec.Metric())
	}

	first, second, third := sale{"paid", "eu", 70000, true}, sale{"paid", "us", 404, false}, sale{"declined", "us", 200, false}
	for _, a := range []sale{first, second, third} {
		family.With(a).Set(1)
	}
	if family.With(first) != vec.With("paid", "eu", "070000", "1") {
		t.Error("the same values give two handles")
	}
	family.Delete(first)
	family.DeleteMatching("status", "404")
	metrics.AssertGauge("sales", 1) // the only one left
	family.Reset()
	metrics.AssertAbsent("sales")
}

func TestKeysAreInSnakeCase(t *testing.T) {
	scope, _ := familyScope(t)
	type names struct {
		ID, DepotID, HTTPCode, UserIDs, IPv4Address, S3Bucket, TLSOn, DBUser, URLsSeen, ÜberGröße, lowerCase string
		_                                                                                                    struct{}
		saleOutcome
	}
	var keys []string
	family := instrument.CounterBy[names](scope, semconv.Metric{Name: "names"})
	family.With(names{lowerCase: "a", saleOutcome: "b"}).Inc()
	for _, a := range family.Metric().Attributes {
		keys = append(keys, string(a.Key))
	}
	const want = "id depot_id http_code user_ids ipv4_address s3_bucket tls_on db_user urls_seen über_größe lower_case sale_outcome"
	if got := strings.Join(keys, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

type integers struct {
	A int8
	B int16
	C int32
	D int64
	E int
	F uint8
	G uint16
	H uint32
	I uint64
	J uint
	K uintptr
}

func TestIntegersOfEverySizeKeepTheirValues(t *testing.T) {
	scope, metrics := familyScope(t)
	family := instrument.CounterBy[integers](scope, semconv.Metric{Name: "numbers"})
	for _, a := range []integers{
		{math.MinInt8, math.MinInt16, math.MinInt32, math.MinInt64, math.MinInt, 0, 1, 9, 10, 99, 100},
		{math.MaxInt8, math.MaxInt16, math.MaxInt32, math.MaxInt64, math.MaxInt, math.MaxUint8, math.MaxUint16, math.MaxUint32, math.MaxInt64, 599, 600},
	} {
		family.With(a).Inc()
		family.With(a).Inc()
		var want []attribute.KeyValue
		for f, v := range reflect.ValueOf(a).Fields() {
			want = append(want, attribute.Int64(strings.ToLower(f.Name), v.Convert(reflect.TypeFor[int64]()).Int()))
		}
		metrics.AssertCounter("numbers", 2, want...)
	}
	family.With(integers{I: math.MaxInt64 + 1}).Inc()
	metrics.AssertCounter("numbers", 4)
	metrics.AssertCounter("weir.measurement.invalid", 1, semconv.ErrorTypeKey.String("attribute_type"))
}

func TestAFamilyAllocatesNothingForASeriesThatExists(t *testing.T) {
	scope := instrument.NewScope("shop", instrument.WithMeterProvider(metrictest.New(t)), instrument.WithSeriesLimit(3))
	narrow := instrument.CounterBy[sale](scope, semconv.Metric{Name: "narrow"})
	wide := instrument.CounterBy[integers](scope, semconv.Metric{Name: "wide"})
	allocations := testing.AllocsPerRun(10, func() {
		for _, n := range []int{200, math.MaxInt, math.MinInt} {
			narrow.With(sale{"paid", "a region with a long name", n, true}).Inc()
			wide.With(integers{D: math.MinInt64, E: n, I: math.MaxInt64}).Inc()
		}
		narrow.With(sale{Region: "over the limit", Status: 404}).Inc()
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// refusal makes a family of A, uses it, and returns the scope's error.
func refusal[A any](t *testing.T, attributes ...semconv.Attribute) error {
	metrics := metrictest.New(t)
	scope := instrument.NewScope("shop", instrument.WithMeterProvider(metrics))
	var a A
	for _, family := range []*instrument.Family[A, instrument.Histogram]{
		instrument.HistogramBy[A](scope, semconv.Metric{Name: "bad", Attributes: attributes}), nil, {},
	} {
		family.With(a).Record(1)
		family.Delete(a)
		family.DeleteMatching("key", "value")
		family.Reset()
		family.Metric()
	}
	metrics.AssertAbsent("bad")
	metrics.AssertCounter("weir.measurement.invalid", 0)
	return scope.Err()
}

func TestABadStructIsABadDefinitionThatNamesTheField(t *testing.T) {
	t.Parallel()
	for want, err := range map[string]error{
		"field Price: its type is float64":   refusal[struct{ Price float64 }](t),
		"field Name: its type is *string":    refusal[struct{ Name *string }](t),
		"field Err: its type is error":       refusal[struct{ Err error }](t),
		"field sale: its type is":            refusal[struct{ sale }](t),
		"type string: it must be a struct":   refusal[string](t),
		"sale: it must be a struct":          refusal[*sale](t),
		"interface {}: it must be a struct":  refusal[any](t),
		"leave Attributes out":               refusal[sale](t, semconv.Attribute{Key: "outcome"}),
		`URL and Url both have the key "url`: refusal[struct{ URL, Url string }](t), //nolint:revive,staticcheck // That is the mistake.
		`field Code: attribute "code" lists the value "ok"`: refusal[struct {
			Code int `values:"200,ok"`
		}](t),
		"field Zone: its attr tag": refusal[struct {
			Zone string `attr:"zone,omitempty"`
		}](t),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `metric "bad"`) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
