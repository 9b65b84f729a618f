//! The pull requests, issues and comments that a command can take a test from.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::error::found;
use super::transport::Call;
use super::webhook::User;
use super::{Error, Repository};
use crate::run::ObjectId;

#[derive(Deserialize)]
pub struct Pull {
    pub number: u64,
    pub user: Option<User>,
    pub head: End,
    pub base: End,
    #[serde(default)]
    pub merged: bool,
    state: String,
}

#[derive(Deserialize)]
pub struct End {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: ObjectId,
    /// Absent once a fork is deleted.
    repo: Option<Holder>,
}

#[derive(Deserialize)]
struct Holder {
    id: u64,
    pushed_at: Option<Timestamp>,
}

/// An issue's description, or a comment.
#[derive(Deserialize)]
pub struct Writing {
    pub body: Option<String>,
    pub user: Option<User>,
    pub updated_at: Timestamp,
    pub pull_request: Option<IgnoredAny>,
    /// Of a comment.
    issue_url: Option<String>,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn is_from_fork(&self) -> bool {
        self.head.repo.as_ref().zip(self.base.repo.as_ref()).is_none_or(|(head, base)| head.id != base.id)
    }

    /// To any branch of the head's repository. GitHub sets it, whereas a commit's dates are its author's word.
    pub fn pushed_at(&self) -> Option<Timestamp> {
        self.head.repo.as_ref()?.pushed_at
    }
}

impl Repository<'_> {
    pub async fn pull(&self, number: u64) -> Result<Pull, Error> {
        self.send(&Call::get(self.url(["pulls", &number.to_string()]))).await
    }

    pub async fn description_of(&self, issue: u64) -> Result<Option<Writing>, Error> {
        found(self.send(&Call::get(self.url(["issues", &issue.to_string()]))).await)
    }

    pub async fn comment(&self, issue: u64, id: u64) -> Result<Option<Writing>, Error> {
        let comment = found(self.send(&Call::get(self.url(["issues", "comments", &id.to_string()]))).await)?;
        let is_there = |url: &String| url.ends_with(&format!("/{issue}"));
        Ok(comment.filter(|comment: &Writing| comment.issue_url.as_ref().is_some_and(is_there)))
    }
}
