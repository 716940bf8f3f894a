// Package otlp is the one path by which Weir's metrics leave a process. A request
// is always the protobuf bytes of one ExportMetricsServiceRequest, so that it can
// also be stored and sent later.
//
// [Load] reads the settings. A [Sender] makes one attempt over gRPC or HTTP. A
// [Policy] decides what the answers mean, and so what is cut up, kept or given up.
// A push enters through an [Exporter], which over gRPC is otlpmetricgrpc. Every
// other request comes from [Encode].
package otlp
