//! Sends spans to an OpenTelemetry collector, from a thread of their own. Those that do not fit its queue are dropped.

use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::Key;
use opentelemetry::trace::{SpanKind, TraceId};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter as Otlp};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, Config, SamplingDecision, ShouldSample, SpanData, SpanExporter, SpanProcessor as _,
};

use super::activity::Activity;
use super::spans;
use crate::run::Log;

/// Where the trace's id goes in the address of a viewer.
pub const ID_PLACE: &str = "{trace_id}";
/// How long a collector may hold up the process's exit.
const LAST_EXPORT: Duration = Duration::from_secs(2);

static TRACER: OnceLock<Tracer> = OnceLock::new();

struct Tracer {
    processor: BatchSpanProcessor,
    sampler: Box<dyn ShouldSample>,
    viewer: Option<String>,
}

/// The SDK's processor would keep a failure to itself.
#[derive(Debug)]
struct Reporting(Otlp);

/// The SDK reads the standard `OTEL_` variables itself.
pub fn start(viewer: Option<String>) -> Result<(), ExporterBuildError> {
    let mut processor = BatchSpanProcessor::builder(Reporting(Otlp::builder().with_http().build()?)).build();
    processor.set_resource(&resource());
    TRACER.get_or_init(|| Tracer { processor, sampler: Config::default().sampler, viewer });
    Ok(())
}

/// Sends the spans that are still queued.
pub fn finish() -> OTelSdkResult {
    TRACER.get().map_or(Ok(()), |tracer| tracer.processor.shutdown_with_timeout(LAST_EXPORT))
}

/// Where a person can look at the run's trace, if it has one and the operator has named a viewer.
pub fn link(log: &Log) -> Option<String> {
    Some(tracer_of(spans::trace_id(log))?.viewer.as_ref()?.replace(ID_PLACE, &log.trace_id()))
}

pub(super) fn export(log: &Log, activity: &Activity<'_>) {
    if let Some(tracer) = tracer_of(spans::trace_id(log)) {
        tracer.processor.on_end(spans::span(log, activity));
    }
}

/// The standard samplers go by the id alone, so every machine decides alike.
fn tracer_of(trace: TraceId) -> Option<&'static Tracer> {
    TRACER.get().filter(|tracer| {
        let sampling = tracer.sampler.should_sample(None, trace, "run", &SpanKind::Internal, &[], &[]);
        sampling.decision == SamplingDecision::RecordAndSample
    })
}

fn resource() -> Resource {
    let given = Resource::builder().build();
    let name = given.get(&Key::new("service.name"));
    let is_named = name.is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    if is_named { given } else { Resource::builder().with_service_name("grappy").build() }
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let (spans, exported) = (batch.len(), self.0.export(batch).await);
        exported.inspect_err(|error| tracing::warn!(spans, error = error.to_string(), "the collector took no spans"))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
