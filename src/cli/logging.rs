//! The log on stderr, as text or as JSON.
//!
//! Each value is redacted as it was given. In the finished line, escaping could have changed a secret past recognition.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing_subscriber::field::{MakeVisitor, VisitFmt, VisitOutput};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::{DefaultVisitor, Writer};
use tracing_subscriber::layer::SubscriberExt as _;
use tracing_subscriber::util::SubscriberInitExt as _;

use crate::run::Redactor;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}

pub fn start(format: LogFormat, level: LogLevel, redactor: Arc<Redactor>) {
    let level = match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("grappy", level));
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_ansi(false).log_internal_errors(false);
    match format {
        LogFormat::Text => ours.with(lines.fmt_fields(RedactedFields(redactor)).with_writer(io::stderr)).init(),
        LogFormat::Json => {
            let lines = lines.json().flatten_event(true).with_current_span(false);
            ours.with(lines.with_writer(move || FlatJson(Arc::clone(&redactor)))).init();
        }
    }
}

struct RedactedFields(Arc<Redactor>);

struct Redacting<'a>(Arc<Redactor>, DefaultVisitor<'a>);

impl<'a> MakeVisitor<Writer<'a>> for RedactedFields {
    type Visitor = Redacting<'a>;

    fn make_visitor(&self, line: Writer<'a>) -> Redacting<'a> {
        Redacting(Arc::clone(&self.0), DefaultVisitor::new(line, true))
    }
}

impl Visit for Redacting<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.1.record_str(field, &self.0.redact(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.1.record_debug(field, &format_args!("{}", self.0.redact(&format!("{value:?}"))));
    }
}

impl VisitOutput<fmt::Result> for Redacting<'_> {
    fn finish(self) -> fmt::Result {
        self.1.finish()
    }
}

impl VisitFmt for Redacting<'_> {
    fn writer(&mut self) -> &mut dyn fmt::Write {
        self.1.writer()
    }
}

/// Is given one whole line at a time. It lifts the fields of the spans to the top, so that `run` is always in one place.
struct FlatJson(Arc<Redactor>);

impl Write for FlatJson {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut own: Map<String, Value> = serde_json::from_slice(line)?;
        let spans: Vec<Map<String, Value>> = own.remove("spans").map_or(Ok(Vec::new()), serde_json::from_value)?;
        let mut flat: Value = spans.into_iter().flatten().filter(|(key, _)| key != "name").chain(own).collect();
        self.0.redact_json(&mut flat);
        io::stderr().write_all(format!("{flat}\n").as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
