//! Whether an issue or a pull request is still open.

use jiff::Timestamp;
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::error::found;
use super::repository::Object;
use super::transport::Call;
use super::webhook::User;
use super::{Error, Repository};
use crate::run::{Actor, Merge, ObjectId, PullEnd};

pub struct PullState {
    pub head: ObjectId,
    pub end: Option<PullEnd>,
}

pub enum Closing {
    Closed {
        is_of_pull: bool,
        by: Option<Actor>,
    },
    /// Deleted, or transferred to another repository.
    Gone,
}

#[derive(Deserialize)]
struct Named {
    full_name: String,
}

#[derive(Deserialize)]
struct Thread {
    repository_url: String,
    state: String,
    closed_at: Option<Timestamp>,
    closed_by: Option<User>,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Pull {
    state: String,
    head: Object,
    #[serde(default)]
    merged: bool,
    merged_by: Option<User>,
    merge_commit_sha: Option<ObjectId>,
}

impl Repository<'_> {
    /// Of an issue or a pull request that is gone, or is closed and was not so before that time.
    pub async fn closing_since(&self, number: u64, time: Timestamp) -> Result<Option<Closing>, Error> {
        let thread = match self.send::<Thread>(&Call::get(self.url(["issues", &number.to_string()]))).await {
            Err(error) if error.has_status(StatusCode::GONE) => return Ok(Some(Closing::Gone)),
            answer => found(answer)?,
        };
        let is_in = |thread: &Thread, name: &str| thread.repository_url.ends_with(&format!("/{name}"));
        let thread = match thread {
            Some(thread) if is_in(&thread, &self.address.name) => thread,
            // It may be the repository that is out of reach, or that has a new name.
            elsewhere => {
                let repo: Named = self.send(&Call::get(self.url([]))).await?;
                match elsewhere.filter(|thread| is_in(thread, &repo.full_name)) {
                    Some(thread) => thread,
                    None => return Ok(Some(Closing::Gone)),
                }
            }
        };
        let is_recent = thread.closed_at.is_none_or(|closed| closed.as_second() >= time.as_second());
        let (is_of_pull, by) = (thread.pull_request.is_some(), thread.closed_by.map(|user| Actor::GitHub(user.login)));
        Ok((thread.state == "closed" && is_recent).then_some(Closing::Closed { is_of_pull, by }))
    }

    pub async fn pull_state(&self, number: u64) -> Result<PullState, Error> {
        let pull: Pull = self.send(&Call::get(self.url(["pulls", &number.to_string()]))).await?;
        let by = pull.merged_by.map(|user| Actor::GitHub(user.login));
        let merge = Merge { by, head: pull.head.sha.clone(), merge_commit: pull.merge_commit_sha };
        let end = (pull.state != "open").then_some(if pull.merged { PullEnd::Merged(merge) } else { PullEnd::Closed });
        Ok(PullState { head: pull.head.sha, end })
    }
}
