//! `grappy doctor`: tries each thing that a run needs, and says how to fix what does not work.

mod machine;
mod project;
mod services;

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Result;
use serde::Serialize;

use self::machine::{check_database, check_git, check_home, check_sandbox};
use self::project::{check_python, check_repository};
use self::services::check_app;
use super::context::Context;
use super::printer::diagnostic_of;
use crate::report::one_line;
use crate::run::Redactor;

#[derive(clap::Args, Debug)]
pub struct DoctorArgs {
    /// The repository to check [default: the one that you are in, if any]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,

    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct DoctorReport {
    ok: bool,
    checks: Vec<NamedFinding>,
}

impl DoctorArgs {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let mut checklist = Checklist { context, shown_at_once: !self.json, checks: Vec::new() };
        let has_git = checklist.check("git", check_git()).await?;
        let has_home = checklist.check("home", async { check_home(context) }).await?;
        checklist.check_after("database", has_home.then_some(()), "home", |()| check_database(context)).await?;

        let mut sandbox = None;
        let select = async |()| {
            let selected = sandbox.insert(context.sandbox().await?);
            Ok(check_sandbox(&selected.facts()))
        };
        checklist.check_after("sandbox", has_home.then_some(()), "home", select).await?;
        checklist.check_after("python", sandbox.as_ref(), "sandbox", |sandbox| check_python(context, sandbox)).await?;
        checklist.check_models().await?;
        checklist.check("app", check_app(context)).await?;

        let lacking = if has_git { "sandbox" } else { "git" };
        let repository = |sandbox| check_repository(context, sandbox, self.repo.as_deref());
        checklist.check_after("repository", sandbox.as_ref().filter(|_| has_git), lacking, repository).await?;

        let report =
            DoctorReport { ok: checklist.checks.iter().all(|check| !check.failed()), checks: checklist.checks };
        if self.json {
            context.printer.json(&report)?;
        }
        Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

struct Checklist<'a> {
    context: &'a Context,
    shown_at_once: bool,
    checks: Vec<NamedFinding>,
}

impl Checklist<'_> {
    /// Returns false if the check failed.
    async fn check(&mut self, name: &'static str, look: impl Future<Output = Result<Finding>>) -> Result<bool> {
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
    async fn check_after<T, F>(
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
enum CheckStatus {
    Ok,
    /// Runs will work, with less than the operator may expect.
    Warning,
    Failed,
    /// It is not set up, or an earlier failure stands in the way.
    Skipped,
}

#[derive(Serialize)]
struct Finding {
    status: CheckStatus,
    message: String,
    next_step: Option<String>,
}

impl Finding {
    fn new(status: CheckStatus, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), next_step: None }
    }

    fn next_step(self, next_step: impl Into<String>) -> Self {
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
struct NamedFinding {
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

    fn failed(&self) -> bool {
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
