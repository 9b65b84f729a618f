//! Reading a repository's past: its issues and pull requests, what was said on them, and what they changed.

use jiff::Timestamp;
use reqwest::StatusCode;
use serde::Deserialize;

use super::error::found;
use super::tokens::Need;
use super::transport::Call;
use super::webhook::User;
use super::{Address, Error, GitHub, Repository};

/// An issue or a pull request.
#[derive(Deserialize)]
pub struct PastThread {
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    pub updated_at: Timestamp,
    /// Such as `not_planned`.
    pub state_reason: Option<String>,
    state: String,
    pull_request: Option<Merge>,
    repository_url: String,
}

#[derive(Deserialize)]
struct Merge {
    merged_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct PastChange {
    pub filename: String,
    pub previous_filename: Option<String>,
    /// Absent for a binary or very large file.
    pub patch: Option<String>,
}

impl PastThread {
    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some()
    }

    /// A closed issue, or a merged pull request.
    pub fn is_settled(&self) -> bool {
        self.state == "closed" && self.pull_request.as_ref().is_none_or(|pull| pull.merged_at.is_some())
    }
}

impl GitHub {
    /// With the token of polling, which can only read, and which leaves the last of the rate limit to commands.
    pub fn archive(&self, address: Address) -> Repository<'_> {
        let mut repo = self.repository(address);
        repo.need = Need::Comments { repo_id: repo.address.repo_id };
        repo
    }
}

impl Repository<'_> {
    /// One page, from 1, of those updated at or after `since`, the oldest first; and whether another follows.
    pub async fn threads_since(&self, since: Option<Timestamp>, page: u32) -> Result<(Vec<PastThread>, bool), Error> {
        let mut call = Call::get(self.url(["issues"])).first_page().with_query("page", &page.to_string());
        for (name, value) in [("state", "all"), ("sort", "updated"), ("direction", "asc")] {
            call = call.with_query(name, value);
        }
        if let Some(since) = since {
            call = call.with_query("since", &format!("{since:.0}"));
        }
        let answer = self.answer(&call).await?;
        Ok((answer.value, answer.next_page.is_some()))
    }

    /// `None` if it was deleted or transferred.
    pub async fn past_thread(&self, number: u64) -> Result<Option<PastThread>, Error> {
        let thread = match self.send::<PastThread>(&Call::get(self.url(["issues", &number.to_string()]))).await {
            Err(error) if error.has_status(StatusCode::GONE) => None,
            answer => found(answer)?,
        };
        // A transferred issue redirects to its new repository, which a person's token may be able to read.
        let ours = format!("/repos/{}", self.address.name).to_lowercase();
        Ok(thread.filter(|thread| thread.number == number && thread.repository_url.to_lowercase().ends_with(&ours)))
    }

    /// What people, and not bots, wrote on a thread, in order.
    pub async fn remarks_on(&self, number: u64) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Remark {
            body: Option<String>,
            user: Option<User>,
        }
        let remarks = self.all::<Remark>(Call::get(self.url(["issues", &number.to_string(), "comments"]))).await?;
        let by_people = remarks.into_iter().filter(|remark| !remark.user.as_ref().is_some_and(User::is_bot));
        Ok(by_people.filter_map(|remark| remark.body).collect())
    }

    /// The first hundred files of a pull request. There are none if GitHub cannot make its diff.
    pub async fn past_changes(&self, number: u64) -> Result<Vec<PastChange>, Error> {
        match self.send(&Call::get(self.url(["pulls", &number.to_string(), "files"])).first_page()).await {
            Err(error) if error.has_status(StatusCode::UNPROCESSABLE_ENTITY) => Ok(Vec::new()),
            answer => Ok(found(answer)?.unwrap_or_default()),
        }
    }
}
