//! A pull request of Grappy's: how the repository wants it opened, and what becomes of it.

use serde::{Deserialize, Serialize};

use super::{Actor, Event, ObjectId, Run, Status};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PullSettings {
    pub draft: bool,
    pub labels: Vec<String>,
}

impl PullSettings {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// The names of other apps' check runs and statuses on the published commit, once all of them had ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ci {
    pub commit: ObjectId,
    pub passed: Vec<String>,
    pub failed: Vec<String>,
    /// Skipped, cancelled or neutral.
    pub inconclusive: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum PullEnd {
    Merged(Merge),
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merge {
    pub by: Option<Actor>,
    /// The pull request's head, which is not Grappy's commit if more was pushed.
    pub head: ObjectId,
    pub merge_commit: Option<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CiVerdict {
    Passed,
    Failed,
    Inconclusive,
}

impl Ci {
    pub fn verdict(&self) -> CiVerdict {
        match (self.failed.len(), self.passed.len()) {
            (0, 0) => CiVerdict::Inconclusive,
            (0, _) => CiVerdict::Passed,
            _ => CiVerdict::Failed,
        }
    }
}

impl Run {
    /// The commit that Grappy published, for as long as its pull request is open.
    pub fn open_commit(&self) -> Option<&ObjectId> {
        self.pull_request.as_ref().filter(|_| self.pull_end.is_none()).map(|pull| &pull.branch.commit)
    }

    /// The events that bring the log up to what GitHub shows: none, if it says that already.
    pub fn pull_news(&self, ci: Option<Ci>, end: Option<PullEnd>) -> Vec<Event> {
        if !self.awaits_pull_news() {
            return Vec::new();
        }
        let ci = ci.filter(|ci| self.ci.last() != Some(ci)).map(Event::CiFinished);
        let end = (end != self.pull_end).then_some(end).map(|end| match end {
            Some(PullEnd::Merged(merge)) => Event::PrMerged(merge),
            Some(PullEnd::Closed) => Event::PrClosed {},
            None => Event::PrReopened {},
        });
        ci.into_iter().chain(end).collect()
    }

    /// Nothing follows a merge. A closed pull request may be opened again.
    pub fn awaits_pull_news(&self) -> bool {
        self.status == Status::PrOpened && !matches!(self.pull_end, Some(PullEnd::Merged(_)))
    }
}
