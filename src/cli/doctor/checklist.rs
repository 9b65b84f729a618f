//! What a check finds, and how it is printed.

use std::fmt;

use anstyle::AnsiColor;
use anyhow::Result;
use serde::Serialize;

use crate::cli::context::Context;
use crate::cli::printer::diagnostic_of;
use crate::report::one_line;
use crate::run::Redactor;

pub struct Checklist<'a> {
    pub context: &'a Context,
    pub shown_at_once: bool,
    pub checks: Vec<NamedFinding>,
}

impl Checklist<'_> {
    /// Returns false if the check failed.
    pub async fn check(&mut self, name: &'static str, look: impl Future<Output = Result<Finding>>) -> Result<bool> {
        self.context.printer.busy(format!("Checking: {name}"));
        let check = NamedFinding::new(name, look.await.unwrap_or_else(Finding::from), &self.context.redactor);
        if self.shown_at_once {
            self.context.printer.data(&check)?;
        }
        let failed = check.failed();
        self.checks.push(check);
        Ok(!failed)
    }

    /// A check that needs what the `earlier` one gives.
    pub async fn check_after<T, F>(
        &mut self,
        name: &'static str,
        given: Option<T>,
        earlier: &str,
        look: impl FnOnce(T) -> F,
    ) -> Result<bool>
    where
        F: Future<Output = Result<Finding>>,
    {
        match given {
            Some(given) => self.check(name, look(given)).await,
            None => {
                let skipped =
                    Finding::new(CheckStatus::Skipped, format!("Not tried until the {earlier} check passes."));
                self.check(name, async { Ok(skipped) }).await
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    Ok,
    /// Runs will work, with less than the operator may expect.
    Warning,
    Failed,
    /// It is not set up, or an earlier failure stands in the way.
    Skipped,
}

#[derive(Serialize)]
pub struct Finding {
    status: CheckStatus,
    message: String,
    next_step: Option<String>,
}

impl Finding {
    pub fn new(status: CheckStatus, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), next_step: None }
    }

    pub fn next_step(self, next_step: impl Into<String>) -> Self {
        Self { next_step: Some(next_step.into()), ..self }
    }
}

impl From<anyhow::Error> for Finding {
    fn from(error: anyhow::Error) -> Self {
        let failure = diagnostic_of(&error);
        Self { status: CheckStatus::Failed, message: failure.cause, next_step: failure.next_step }
    }
}

#[derive(Serialize)]
pub struct NamedFinding {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

impl NamedFinding {
    fn new(name: &'static str, finding: Finding, redactor: &Redactor) -> Self {
        let redact = |text: String| redactor.redact(&text).into_owned();
        let (message, next_step) = (redact(finding.message), finding.next_step.map(redact));
        Self { name, finding: Finding { status: finding.status, message, next_step } }
    }

    pub fn failed(&self) -> bool {
        self.finding.status == CheckStatus::Failed
    }
}

impl fmt::Display for NamedFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, colour) = match self.finding.status {
            CheckStatus::Ok => ("ok", AnsiColor::Green),
            CheckStatus::Warning => ("warning", AnsiColor::Yellow),
            CheckStatus::Failed => ("FAILED", AnsiColor::Red),
            CheckStatus::Skipped => ("skipped", AnsiColor::BrightBlack),
        };
        let style = colour.on_default();
        let next_step = self.finding.next_step.iter().map(|step| format!("hint: {}", one_line(step)));
        let lines: Vec<_> = self.finding.message.lines().map(one_line).chain(next_step).collect();
        write!(f, "{style}{word:8}{style:#}{:12}{}", self.name, lines.join(&format!("\n{:20}", "")))
    }
}
