//! Why a call brought no completion, and whether it may be sent again.

use std::sync::LazyLock;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use regex::{Regex, RegexSet};
use reqwest::header::HeaderMap;

use crate::config::ModelSlot;
use crate::pattern::pattern;
use crate::run::{Code, Diagnostic, Redactor};
use crate::telemetry::metrics;

const QUOTED_CHARS: usize = 300;

#[derive(Debug)]
pub struct ModelError {
    pub kind: ModelErrorKind,
    /// What the endpoint, the program or the system said.
    pub detail: String,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelErrorKind {
    // The call was surely not served.
    Unreachable,
    Unstarted,
    Billing,
    Key,
    Address,
    Filtered,
    Overflow,
    /// The limit on output is higher than this model's own.
    LimitTooHigh,
    /// The limit on output goes by another name for this model.
    LimitMisnamed,
    Request,
    RateLimit,
    Server,

    // It may have been.
    Interrupted,
    TimedOut,
    Unreadable,
}

/// Providers share no codes for these, and some give none, so their words are read. The first that matches counts.
const ERROR_PHRASES: [(ModelErrorKind, &str); 6] = [
    (
        ModelErrorKind::Billing,
        "insufficient_quota|spend_limit|billing_(error|hard_limit|not_active)|credit balance is too low\
         |specified api usage limits|quota exceeded. check your plan|exhausted your daily quota|PerDayPer",
    ),
    (
        ModelErrorKind::Overflow,
        "context[ _](length|size|window|limit)|(prompt|input) is too long|request[ _]too[ _]large\
         |maximum (prompt|model) length|input token count.{0,40}exceeds|reduce the length of the messages",
    ),
    (ModelErrorKind::Key, "api key not valid"),
    (
        ModelErrorKind::Filtered,
        "content_filter\"|ResponsibleAIPolicyViolation|requires moderation|flagged_input|violating our usage polic\
         |(bio|cyber)_policy|policy_violation",
    ),
    (
        ModelErrorKind::LimitTooHigh,
        "max_(completion_|output_)?tokens.{0,80}(too large|maximum|at most|less than|between|range|exceed)",
    ),
    (ModelErrorKind::LimitMisnamed, "max_tokens"),
];

static ERROR_PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(ERROR_PHRASES.map(|(_, words)| format!("(?i){words}"))).expect("the patterns are valid")
});

impl ModelErrorKind {
    /// Of a refusal with this HTTP status and these words.
    pub fn of(status: u16, said: &str) -> Self {
        let told = ERROR_PATTERNS.matches(said).iter().next().map(|index| ERROR_PHRASES[index].0);
        match (status, told) {
            (402, _) | (_, Some(Self::Billing)) => Self::Billing,
            (401, _) => Self::Key,
            (413, _) | (_, Some(Self::Overflow)) => Self::Overflow,
            (_, Some(Self::Filtered)) => Self::Filtered,
            (403, _) => Self::Key,
            (300..=399 | 404 | 405, _) => Self::Address,
            (429, _) => Self::RateLimit,
            (408 | 409 | 500.., _) => Self::Server,
            (_, told) => told.unwrap_or(Self::Request),
        }
    }

    pub fn because(self, detail: impl Into<String>) -> ModelError {
        ModelError { kind: self, detail: detail.into(), status: None, retry_after: None }
    }
}

impl ModelError {
    /// Whether the endpoint may have served the call, and billed for it, all the same.
    pub fn charged(&self) -> bool {
        matches!(self.kind, ModelErrorKind::Interrupted | ModelErrorKind::TimedOut | ModelErrorKind::Unreadable)
    }

    /// Whether asking again at once would be useless, or against the endpoint's word.
    pub fn is_permanent(&self) -> bool {
        match self.kind {
            ModelErrorKind::Server => self.retry_after > Some(Duration::ZERO),
            ModelErrorKind::Unreachable => false,
            _ => !self.charged(),
        }
    }

    /// How long to wait for a provider that is busy and not broken, having waited for `waited` already.
    pub fn long_wait(&self, waited: Duration) -> Option<Duration> {
        let is_busy = match self.kind {
            ModelErrorKind::RateLimit => true,
            ModelErrorKind::Server => matches!(self.status, Some(502..=504 | 529)) || self.is_permanent(),
            _ => false,
        };
        is_busy.then(|| waited.clamp(MIN_LONG_WAIT, MAX_LONG_WAIT).max(self.retry_after.unwrap_or_default()))
    }

    pub fn explain(&self, name: &str, slot: ModelSlot) -> Diagnostic {
        let (what, next_step) = self.diagnosis(slot);
        Diagnostic::new(Code::ModelFailed, format!("The model {name} {what} ({}).", self.detail), next_step)
    }

    /// Without the endpoint's words, which can name the operator's account, balance or hosts.
    pub fn explain_in_public(&self, name: &str, slot: ModelSlot) -> Diagnostic {
        let (what, next_step) = self.diagnosis(slot);
        let status = self.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let next_step = format!("{next_step} The server's log says more.");
        Diagnostic::new(Code::ModelFailed, format!("The model {name} {what}{status}."), next_step)
    }

    fn diagnosis(&self, slot: ModelSlot) -> (&'static str, String) {
        let model = slot.variable();
        match self.kind {
            ModelErrorKind::Unreachable => ("cannot be reached", format!("Check {model}_URL and the server.")),
            ModelErrorKind::Unstarted => {
                ("could not be started", "Check that its program runs on this machine.".into())
            }
            ModelErrorKind::Billing => {
                ("has no credit or quota left", "Add credit, or raise the spending limit.".into())
            }
            ModelErrorKind::Key => {
                ("denied access", format!("Check the API key: {model}_KEY, or the provider's variable."))
            }
            ModelErrorKind::Address => (
                "is not at that address",
                format!("Check {model}, and that {model}_URL is the API's base, often ending in /v1."),
            ),
            ModelErrorKind::Filtered => (
                "has a content filter that refused the prompt",
                "Check the filter's settings, and the issue's text.".into(),
            ),
            ModelErrorKind::Overflow => (
                "has too little context for the prompt",
                format!("Give the server a larger context, or set {model} to a model that has one."),
            ),
            ModelErrorKind::LimitTooHigh => ("cannot write so long a reply", "Lower GRAPPY_REPLY_TOKENS.".into()),
            ModelErrorKind::LimitMisnamed | ModelErrorKind::Request => (
                "refused the request",
                format!("Check that {model} names a chat model, which takes any {model}_EFFORT that is set."),
            ),
            ModelErrorKind::RateLimit => {
                ("is at its rate limit", "Try again later, or raise GRAPPY_WAIT_SECONDS.".into())
            }
            ModelErrorKind::Server => ("failed", "Try again later.".into()),
            ModelErrorKind::Interrupted => ("broke off before its reply was whole", "Try again later.".into()),
            ModelErrorKind::TimedOut => ("did not answer in time", "If it is slow, raise GRAPPY_CALL_SECONDS.".into()),
            ModelErrorKind::Unreadable => ("answered with no completion", format!("Check {model} and {model}_URL.")),
        }
    }
}

pub fn invalid_settings(cause: impl Into<String>, next_step: impl Into<String>) -> Diagnostic {
    Diagnostic::new(Code::InvalidSettings, cause, next_step)
}

/// One short line of what a provider said. Some echo the key, and half a key would escape the log's redaction.
pub fn quote(text: &str, key: Option<&str>) -> String {
    let text = Redactor::new(key.map(str::to_owned)).redact(text);
    let line: String = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(QUOTED_CHARS).collect();
    format!("\"{line}\"")
}

pub const RETRIES: usize = 3;
const MIN_LONG_WAIT: Duration = Duration::from_secs(2);
const MAX_LONG_WAIT: Duration = Duration::from_secs(60);

/// Only what was surely not served is sent again, so that one reservation covers the whole call.
/// The wait doubles each time, unless the endpoint names one.
pub async fn with_retries<T, F>(
    first_wait: Duration,
    max_wait: Duration,
    ask: impl FnMut() -> F,
) -> Result<T, ModelError>
where
    F: Future<Output = Result<T, ModelError>>,
{
    ask.retry(ExponentialBuilder::new().with_min_delay(first_wait).with_max_times(RETRIES).without_max_delay())
        .adjust(|error, planned| {
            if error.kind == ModelErrorKind::RateLimit {
                metrics::model_rate_limited();
            }
            wait_after(error, planned?).filter(|wait| *wait <= max_wait)
        })
        .notify(|error, wait| tracing::info!(error = error.detail, ?wait, "asking the model again"))
        .await
}

/// `None` when the request must not be sent again.
pub fn wait_after(error: &ModelError, planned: Duration) -> Option<Duration> {
    match (error.kind, error.retry_after) {
        (ModelErrorKind::RateLimit | ModelErrorKind::Server, Some(wait)) => Some(wait),
        // Rate limits are counted over longer spans than a server needs to recover.
        (ModelErrorKind::RateLimit, None) => Some(planned * 8),
        (ModelErrorKind::Server | ModelErrorKind::Unreachable, _) => Some(planned),
        _ => None,
    }
}

/// An endpoint that forbids a retry asks for an endless wait.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    if header("x-should-retry") == Some("false") {
        return Some(Duration::MAX);
    }
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let until = |text: &str| {
        let date = DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(date.duration_since(now).try_into().unwrap_or(Duration::ZERO))
    };
    let exact = header("retry-after-ms").and_then(seconds).map(|thousandfold| thousandfold / 1000);
    exact.or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| until(text))))
}

static DELAY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)(?:"retryDelay"\s*:\s*"|(?:retry|try again) in )([0-9]+(?:\.[0-9]+)?) ?(ms|s)"#));

/// Gemini names its delay only in the body, and so does an error that comes in a stream.
pub fn delay_in(said: &str) -> Option<Duration> {
    let found = DELAY.captures(said)?;
    let delay = Duration::try_from_secs_f64(found[1].parse().ok()?).ok()?;
    Some(if &found[2] == "ms" { delay / 1000 } else { delay })
}
