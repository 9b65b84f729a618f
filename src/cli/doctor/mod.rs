//! `grappy doctor`: tries each thing that a run needs, and says how to fix what does not work.

mod checklist;
mod machine;
mod project;
mod services;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use self::checklist::{Checklist, NamedFinding};
use self::machine::{check_database, check_git, check_home, check_sandbox};
use self::project::{check_python, check_repository};
use self::services::check_app;
use super::context::Context;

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
