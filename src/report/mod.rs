//! Views of a run's log. Pure.
//!
//! `summary`, `facts` and `trail` say what the log shows, once, as a `document`. `markdown`, `html` and `terminal`
//! render documents, and escape all of their text, so no view can forget to.

#[macro_use]
mod document;

mod annotations;
mod checks;
mod command;
mod dashboard;
mod dry_run;
mod escalation;
mod facts;
mod github;
mod history;
mod html;
mod json;
pub mod markdown;
pub mod proof;
mod pruning;
mod pull;
mod summary;
mod supply;
mod terminal;
mod text;
mod timeline;
mod tools;
mod trail;
mod triage;
mod words;

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use crate::run::{Artifacts, Attempt, Digest, Log, Proposal, Redactor, Run, RunId, TestRun};

pub use checks::{Button, CheckRun};
pub use dashboard::{EventView, RunPage, attached, on_the_page};
pub use github::{marker, way_to_a_page};
pub use json::event_json;
pub use pruning::{lasting, pruning_note};
pub use supply::declined;
pub use text::{one_line, visible};
pub use timeline::progress;
pub use triage::triage_comment;
pub use words::count;

/// The artifacts that any view reads.
pub fn needed(log: &Log) -> Vec<Digest> {
    let run = log.run();
    let diffs = run.attempts.iter().filter_map(|attempt| Some(attempt.proposal.as_ref()?.diff));
    let diffs = diffs.chain(run.request.supplies.iter().map(|supply| supply.diff));
    diffs.chain(test_runs(run).flat_map(|test_run| [test_run.output, test_run.outcomes])).collect()
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    log: &'a Log,
    run: &'a Run,
    artifacts: &'a Artifacts,
    /// The dashboard's public address.
    site: Option<&'a str>,
    pruned_at: Option<jiff::Timestamp>,
    /// Of the artifacts that are absent, those that pruning does not account for.
    damaged: &'a [Digest],
}

impl<'a> View<'a> {
    pub fn new(log: &'a Log, artifacts: &'a Artifacts) -> Self {
        Self { log, run: log.run(), artifacts, site: None, pruned_at: None, damaged: &[] }
    }

    /// What is written on GitHub then leads to the run's page.
    pub fn served_at(self, site: Option<&'a str>) -> Self {
        Self { site, ..self }
    }

    pub fn page_url(&self) -> Option<String> {
        self.site.map(|site| page_url(site, &self.run.id))
    }

    /// An artifact as it may be shown. Diffs are stored byte for byte, so they have not been redacted yet.
    fn shown(&self, digest: Digest) -> String {
        let bytes = self.artifacts.get(&digest);
        let absent = match self.pruned_at {
            _ if self.damaged.contains(&digest) => "(missing or damaged)",
            Some(_) => "(pruned)",
            None => "(not stored)",
        };
        let text = bytes.map_or(Cow::Borrowed(absent), |bytes| String::from_utf8_lossy(bytes));
        Redactor::default().redact(&text).into_owned()
    }

    /// The patch that the evidence is about. There is none while patches still come and go.
    fn patch(&self) -> Option<(&'a Attempt, &'a Proposal)> {
        latest_patch(self.run).filter(|_| !self.run.status.is_working())
    }

    fn passing_patch(&self) -> Option<&'a Proposal> {
        self.patch().filter(|(attempt, _)| attempt.passed()).map(|(_, proposal)| proposal)
    }
}

fn page_url(site: &str, run: &RunId) -> String {
    format!("{}/runs/{run}", site.trim_end_matches('/'))
}

fn latest_patch(run: &Run) -> Option<(&Attempt, &Proposal)> {
    run.attempts.iter().rev().find_map(|attempt| Some((attempt, attempt.proposal.as_ref()?)))
}

/// Those of the base, then those of the latest patch.
fn test_runs(run: &Run) -> impl Iterator<Item = &TestRun> {
    let patched = latest_patch(run).into_iter().flat_map(|(attempt, _)| &attempt.test_runs);
    run.red_runs.iter().chain(&run.baseline).chain(patched)
}
