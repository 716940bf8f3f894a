package semconv

import "go.opentelemetry.io/otel/attribute"

// Attributes of database connection pools.
const (
	DBClientConnectionPoolNameKey    attribute.Key = "db.client.connection.pool.name"
	DBClientConnectionStateKey       attribute.Key = "db.client.connection.state"
	DBClientConnectionCloseReasonKey attribute.Key = "db.client.connection.close.reason"
)

var dbPoolName = Attribute{Key: DBClientConnectionPoolNameKey, Description: "The name given to sqlmetrics.Watch."}

// Metrics of database connection pools, which package sqlmetrics records. The first two are
// OpenTelemetry's. Its conventions have none for the totals that database/sql keeps.
var (
	DBClientConnectionCount = Metric{
		Name: "db.client.connection.count", Kind: KindUpDownCounter, Unit: "{connection}",
		Description: "Open connections of the pool.",
		Attributes: []Attribute{
			dbPoolName,
			{Key: DBClientConnectionStateKey, Description: "Whether a caller has the connection.", Values: []string{"idle", "used"}},
		},
	}
	DBClientConnectionLimit = Metric{
		Name: "db.client.connection.limit", Kind: KindUpDownCounter, Unit: "{connection}",
		Description: "The most connections that the pool may have open. Absent if there is no limit.",
		Attributes:  []Attribute{dbPoolName},
	}
	DBClientConnectionWaits = Metric{
		Name: "db.client.connection.waits", Kind: KindCounter, Unit: "{request}",
		Description: "Callers that had to wait for a connection, counted when the wait begins.",
		Attributes:  []Attribute{dbPoolName},
	}
	DBClientConnectionWaited = Metric{
		Name: "db.client.connection.waited", Kind: KindCounter, Unit: "s",
		Description: "Time that callers waited for a connection, counted when the wait ends.",
		Attributes:  []Attribute{dbPoolName},
	}
	DBClientConnectionClosed = Metric{
		Name: "db.client.connection.closed", Kind: KindCounter, Unit: "{connection}",
		Description: "Connections that the pool closed because of one of its settings.",
		Attributes: []Attribute{
			dbPoolName,
			{
				Key: DBClientConnectionCloseReasonKey, Values: []string{"max_idle", "max_idle_time", "max_lifetime"},
				Description: "The setting: SetMaxIdleConns, SetConnMaxIdleTime or SetConnMaxLifetime.",
			},
		},
	}
)

var dbMetrics = []Metric{
	DBClientConnectionCount, DBClientConnectionLimit, DBClientConnectionWaits, DBClientConnectionWaited, DBClientConnectionClosed,
}
