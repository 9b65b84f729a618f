//! A run's check runs, with their buttons.

use serde::Serialize;

use super::annotations::{Annotation, Side};
use super::document::{Block, code, link};
use super::text::clipped;
use super::words::count;
use super::{View, markdown, terminal};
use crate::run::{Event, ObjectId, Status, Thread};

const TITLE_BYTES: usize = 255;

#[derive(Debug)]
pub struct CheckRun {
    pub name: String,
    pub commit: ObjectId,
    /// The last event that is worth an update.
    pub must_show: u32,
    /// Absent while the run is working.
    pub conclusion: Option<&'static str>,
    pub title: String,
    pub summary: String,
    pub text: String,
    pub annotations: Vec<Annotation>,
    pub actions: Vec<Action>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Button {
    Approve,
    Reject,
    Retry,
}

/// A button, in GitHub's shape. A label has at most 20 characters, and a description 40.
#[derive(Debug, Serialize)]
pub struct Action {
    identifier: Button,
    label: &'static str,
    description: &'static str,
}

impl Button {
    pub fn named(identifier: &str) -> Option<Self> {
        match identifier {
            "approve" => Some(Self::Approve),
            "reject" => Some(Self::Reject),
            "retry" => Some(Self::Retry),
            _ => None,
        }
    }

    fn shown(self, label: &'static str, description: &'static str) -> Action {
        Action { identifier: self, label, description }
    }
}

impl View<'_> {
    pub fn check_runs(&self) -> Vec<CheckRun> {
        match self.run.request.judged_head() {
            _ if self.run.is_triage() => vec![self.triage_check_run()],
            Some(head) => vec![self.verdict_check_run(head)],
            None => [self.check_run()].into_iter().chain(self.pull_check_run()).collect(),
        }
    }

    /// Built by itself, since the trail of another run's check run would tell of a security report.
    fn triage_check_run(&self) -> CheckRun {
        let (run, (summary, text)) = (self.run, self.triage_check());
        CheckRun {
            name: format!("Grappy {}", run.id),
            commit: run.request.base.commit.clone(),
            must_show: if run.status.is_working() { 0 } else { self.log.head().seq },
            conclusion: (!run.status.is_working()).then_some("neutral"),
            title: terminal::plain(&self.headline()),
            summary,
            text,
            annotations: Vec::new(),
            actions: match run.status {
                Status::NeedsApproval => vec![
                    Button::Approve.shown("Approve", "Post exactly this comment and labels"),
                    Button::Reject.shown("Reject", "Drop this draft"),
                ],
                Status::Approved => vec![Button::Approve.shown("Resume", "Try to post again")],
                _ => Vec::new(),
            },
        }
    }

    /// On the head of someone's pull request. Its name never changes, so that a repository can require it.
    fn verdict_check_run(&self, head: &ObjectId) -> CheckRun {
        CheckRun {
            name: "Grappy verify".to_owned(),
            commit: head.clone(),
            conclusion: (!self.run.status.is_working()).then(|| self.verdict()),
            annotations: self.annotations(Side::Judged),
            actions: Vec::new(),
            ..self.check_run()
        }
    }

    /// On the base commit. Whatever becomes of the run, that commit is no worse for it.
    pub(super) fn check_run(&self) -> CheckRun {
        let run = self.run;
        let warnings = if run.status.is_working() { Vec::new() } else { self.warnings_by_kind() };
        let mut title = terminal::plain(&self.lasting_headline());
        if !warnings.is_empty() {
            title = format!("{title} ({})", count(warnings.len(), "warning"));
        }
        let opened = self.log.records().iter().find(|(_, event)| matches!(event, Event::PrOpened(_)));
        CheckRun {
            // GitHub shows only the latest check run of each name, and many runs may start from one commit.
            name: format!("Grappy {}", run.id),
            commit: run.request.base.commit.clone(),
            // Progress shows in the comment, and what becomes of a pull request shows there too.
            must_show: if run.status.is_working() { 0 } else { opened.map_or(self.log.head(), |(it, _)| it).seq },
            conclusion: (!run.status.is_working()).then_some("neutral"),
            title: clipped(&title, TITLE_BYTES).into_owned(),
            summary: markdown::render(
                &self.page().into_iter().skip(1).chain(self.way_to_the_thread()).collect::<Vec<_>>(),
            ),
            text: markdown::render(&self.trail()),
            annotations: self.annotations(Side::Base),
            actions: self.actions(),
        }
    }

    /// On the published commit, which is the tested tree.
    pub(super) fn pull_check_run(&self) -> Option<CheckRun> {
        let commit = self.run.pull_request.as_ref()?.branch.commit.clone();
        let retry = Button::Retry.shown("Retry", "Propose another fix as a further commit");
        Some(CheckRun {
            name: "Grappy".to_owned(),
            commit,
            must_show: self.log.head().seq,
            conclusion: Some(if self.run.warnings().is_empty() { "success" } else { "neutral" }),
            annotations: self.annotations(Side::Patched),
            actions: self.run.open_commit().map(|_| retry).into_iter().collect(),
            ..self.check_run()
        })
    }

    /// A commit's checks say nothing of the issue that a run came from.
    pub(super) fn way_to_the_thread(&self) -> Option<Block> {
        let Thread { repo_url, issue, .. } = self.run.request.origin.thread()?;
        let thread = link(&format!("#{issue}"), format!("{repo_url}/issues/{issue}"));
        Some(Block::Paragraph(say![
            "Asked for by ",
            code(self.run.requester.name()),
            " in ",
            thread,
            ", where commands go."
        ]))
    }

    fn actions(&self) -> Vec<Action> {
        let approval = match self.run.request.revision() {
            Some(_) => "Add exactly this diff as a commit",
            None => "Open a pull request with this diff",
        };
        match self.run.status {
            Status::NeedsApproval => vec![
                Button::Approve.shown("Approve", approval),
                Button::Reject.shown("Reject", "Drop this patch"),
                Button::Retry.shown("Retry", "Drop this patch, and look for another"),
            ],
            Status::Approved => vec![Button::Approve.shown("Resume", "Try to publish again")],
            Status::Unreproducible | Status::Escalated | Status::Rejected | Status::Failed | Status::Cancelled => {
                vec![Button::Retry.shown("Retry", "Start again, knowing what was tried")]
            }
            _ => Vec::new(),
        }
    }
}
