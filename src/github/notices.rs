//! The webhooks about a run that is under way: its buttons, its issue, its pull request and that one's CI.

use serde::Deserialize;

use super::Address;
use super::webhook::{Installation, Repo, User};
use crate::run::ObjectId;

/// A `check_run`, `check_suite`, `issues` or `pull_request` event.
#[derive(Deserialize)]
pub struct Notice {
    pub repository: Repo,
    pub sender: User,
    installation: Installation,
    action: String,
    check_run: Option<OnCommit>,
    check_suite: Option<OnCommit>,
    requested_action: Option<RequestedAction>,
    #[serde(alias = "pull_request")]
    issue: Option<Numbered>,
}

pub enum News<'a> {
    /// One of our buttons, or with no `button`, GitHub's Re-run. "Re-run all checks" names no check run.
    Pressed {
        commit: &'a ObjectId,
        check_run: Option<u64>,
        button: Option<&'a str>,
    },
    ChecksEnded(&'a ObjectId),
    /// An issue or a pull request was closed, deleted, transferred or opened again.
    ThreadChanged(u64),
}

#[derive(Deserialize)]
struct OnCommit {
    id: u64,
    head_sha: ObjectId,
}

#[derive(Deserialize)]
struct RequestedAction {
    identifier: String,
}

#[derive(Deserialize)]
struct Numbered {
    number: u64,
}

impl Notice {
    pub fn news(&self) -> Option<News<'_>> {
        let commit = self.check_run.as_ref().or(self.check_suite.as_ref()).map(|check| &check.head_sha);
        let check_run = self.check_run.as_ref().map(|check| check.id);
        Some(match self.action.as_str() {
            "requested_action" => {
                News::Pressed { commit: commit?, check_run, button: Some(&self.requested_action.as_ref()?.identifier) }
            }
            "rerequested" => News::Pressed { commit: commit?, check_run, button: None },
            "completed" => News::ChecksEnded(&self.check_suite.as_ref()?.head_sha),
            "closed" | "reopened" | "deleted" | "transferred" => News::ThreadChanged(self.issue.as_ref()?.number),
            _ => return None,
        })
    }

    /// The issue, if it was deleted or moved to another repository.
    pub fn departed_issue(&self) -> Option<u64> {
        self.issue.as_ref().filter(|_| matches!(self.action.as_str(), "deleted" | "transferred")).map(|it| it.number)
    }

    pub fn address(&self) -> Address {
        let Repo { id, full_name, .. } = &self.repository;
        Address { installation_id: self.installation.id, repo_id: *id, name: full_name.clone() }
    }
}
