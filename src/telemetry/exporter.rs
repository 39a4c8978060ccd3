//! Sends spans over OTLP/HTTP. They wait in a bounded queue, and are dropped when it is full.

use std::{sync::OnceLock, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use opentelemetry::{
    Array, InstrumentationScope, KeyValue,
    trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState},
};
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    trace::{
        BatchConfigBuilder, BatchSpanProcessor, Config, SamplingDecision, ShouldSample, SpanData,
        SpanProcessor,
    },
};
use serde_json::Value;

use super::{
    settings,
    span::{Place, Span},
};
use crate::{
    journal::Attempt,
    util::{ambient::Id, http_client},
};

/// How long spans are collected before they are sent. A node that is lost takes that much of its trace along.
const DELAY: Duration = Duration::from_millis(500);
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
/// The longest that a process's exit waits for the collector.
const FLUSH_DEADLINE: Duration = Duration::from_millis(500);

static EXPORTER: OnceLock<Exporter> = OnceLock::new();

struct Exporter {
    processor: BatchSpanProcessor,
    sampler: Box<dyn ShouldSample>,
}

/// Makes the requests of the processor's thread, which may block.
#[derive(Debug)]
struct Client(ureq::Agent);

#[async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let reply = self.0.run(request.map(|body| body.to_vec()));
        let reply =
            reply.inspect_err(|error| tracing::warn!(%error, "cannot send spans to the collector"))?;
        let (head, mut body) = reply.into_parts();
        if !head.status.is_success() {
            tracing::warn!(status = %head.status, "the collector has refused spans");
        }
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}

/// The OTLP variable that ends in `suffix`. The one for traces wins over the general one.
fn otlp_variable(suffix: &str) -> Option<String> {
    let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"), format!("OTEL_EXPORTER_OTLP_{suffix}")];
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// Begins to send spans, if the environment asks for that. The error is a warning: a run needs no traces.
pub fn start() -> Result<(), String> {
    if settings::is_wanted() {
        let exporter = build().map_err(|why| format!("no traces are sent: {why}"))?;
        EXPORTER.get_or_init(|| exporter);
    }
    Ok(())
}

fn build() -> Result<Exporter, String> {
    if let Some(other) = otlp_variable("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        return Err(format!("the protocol is {other:?}, and must be http/protobuf, usually on port 4318"));
    }
    let bundle = otlp_variable("CERTIFICATE").map(std::fs::read).transpose();
    let bundle = bundle.map_err(|error| format!("cannot read the collector's certificate: {error}"))?;
    let config = http_client::config(bundle.as_deref()).ok_or("the collector's certificate is not PEM")?;
    let client = Client(config.timeout_global(Some(REQUEST_DEADLINE)).build().into());
    let exporter = SpanExporter::builder().with_http().with_http_client(client).build();
    let mut batches = BatchConfigBuilder::default();
    if std::env::var_os("OTEL_BSP_SCHEDULE_DELAY").is_none() {
        batches = batches.with_scheduled_delay(DELAY);
    }
    let mut processor =
        BatchSpanProcessor::new(exporter.map_err(|error| error.to_string())?, batches.build());
    let mut resource = Resource::builder().build();
    if resource.get(&"service.name".into()).is_none_or(|name| name.as_str().starts_with("unknown_service")) {
        resource = Resource::builder().with_service_name("agentrun").build();
    }
    processor.set_resource(&resource);
    Ok(Exporter { processor, sampler: Config::default().sampler })
}

fn trace_id(journal: Id) -> TraceId {
    TraceId::from_bytes(Id::digest(&[&journal.0, b"trace"]).0)
}

impl Exporter {
    /// The sampler goes by the trace's id alone, so all processes agree.
    fn samples(&self, journal: Id) -> bool {
        let sampling = self.sampler.should_sample(None, trace_id(journal), "", &SpanKind::Internal, &[], &[]);
        sampling.decision == SamplingDecision::RecordAndSample
    }
}

/// The `TRACEPARENT` that makes an agent's own spans children of its attempt's, if traces are sent.
pub fn traceparent(journal: Id, attempt: Attempt) -> Option<String> {
    let (span, is_sampled) = (Place::Attempt(attempt).span_id(journal), EXPORTER.get()?.samples(journal));
    Some(format!("00-{}-{}-0{}", trace_id(journal), hex::encode(span), u8::from(is_sampled)))
}

/// Queues a span, and never waits. `make` is called only if traces are sent.
pub fn record(make: impl FnOnce() -> Span) {
    let Some(exporter) = EXPORTER.get() else { return };
    let span = make();
    if !exporter.samples(span.journal) {
        return;
    }
    let id = |place: Place| SpanId::from_bytes(place.span_id(span.journal));
    let (trace, state) = (trace_id(span.journal), TraceState::default());
    exporter.processor.on_end(SpanData {
        span_context: SpanContext::new(trace, id(span.place), TraceFlags::SAMPLED, false, state),
        parent_span_id: span.parent.map_or(SpanId::INVALID, id),
        parent_span_is_remote: false,
        span_kind: if span.is_client { SpanKind::Client } else { SpanKind::Internal },
        name: span.name.into(),
        start_time: span.start.into(),
        end_time: span.end.into(),
        attributes: span.attributes.into_iter().filter_map(attribute).collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: span.error.map_or(Status::Unset, Status::error),
        instrumentation_scope: InstrumentationScope::builder("agentrun")
            .with_version(env!("CARGO_PKG_VERSION"))
            .build(),
    });
}

fn attribute((name, value): (String, Value)) -> Option<KeyValue> {
    Some(match value {
        Value::String(text) => KeyValue::new(name, text),
        Value::Bool(flag) => KeyValue::new(name, flag),
        Value::Array(items) => {
            let texts = items.iter().filter_map(Value::as_str).map(|text| text.to_owned().into());
            KeyValue::new(name, opentelemetry::Value::Array(Array::String(texts.collect())))
        }
        _ if let Some(integer) = value.as_i64() => KeyValue::new(name, integer),
        _ => KeyValue::new(name, value.as_f64()?),
    })
}

/// Sends the spans that are still queued. Call it just before the process exits.
pub fn flush() {
    if let Some(exporter) = EXPORTER.get() {
        let _ = exporter.processor.shutdown_with_timeout(FLUSH_DEADLINE);
    }
}
