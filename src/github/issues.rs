//! Comments and reactions.

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::error::found;
use super::repository::Created;
use super::transport::Call;
use super::webhook::User;
use super::{Error, GitHub, Repository};
use crate::run::{ApprovedPosting, Posting};

/// More than our clock and GitHub's can differ by.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reaction {
    Eyes,
    Confused,
}

#[derive(Deserialize)]
struct Comment {
    id: u64,
    body: Option<String>,
    user: Option<User>,
    performed_via_github_app: Option<Created>,
}

impl Comment {
    /// Anyone can copy a marker into a comment of their own.
    fn is_by(&self, github: &GitHub) -> bool {
        if let Some(person) = &github.person {
            return self.user.as_ref().is_some_and(|user| user.login == person.login);
        }
        self.user.as_ref().is_some_and(User::is_bot)
            && self.performed_via_github_app.as_ref().is_none_or(|app| app.id == github.app_id)
    }

    /// The App wrote it, in its own name or with a token that someone lent it.
    fn is_through(&self, github: &GitHub) -> bool {
        self.performed_via_github_app.as_ref().is_some_and(|app| app.id == github.app_id)
    }
}

impl Repository<'_> {
    /// Safe to repeat: GitHub keeps one of each reaction for each account.
    pub async fn react(&self, comment_id: u64, reaction: Reaction) -> Result<(), Error> {
        let url = self.url(["issues", "comments", &comment_id.to_string(), "reactions"]);
        self.send::<IgnoredAny>(&Call::post(url, json!({ "content": reaction }))).await.map(drop)
    }

    /// Our own comment that begins with `marker`, if we have written one since then.
    pub async fn find_comment(&self, issue: u64, marker: &str, since: Timestamp) -> Result<Option<u64>, Error> {
        self.find_marked(issue, marker, since, |comment| comment.is_by(self.github)).await
    }

    /// The same for an approved comment, which an earlier try may have written in another's name than this one would.
    pub(super) async fn find_approved_comment(&self, approved: &ApprovedPosting<'_>) -> Result<Option<u64>, Error> {
        let run = approved.run();
        let is_trusted = |comment: &Comment| {
            let approver = run.triage.decided_by.as_ref().zip(comment.user.as_ref());
            comment.is_by(self.github)
                || comment.is_through(self.github)
                || approver.is_some_and(|(approver, author)| approver.name() == author.login)
        };
        self.find_marked(approved.issue(), &Posting::marker(&run.id), run.created_at, is_trusted).await
    }

    async fn find_marked(
        &self,
        issue: u64,
        marker: &str,
        since: Timestamp,
        is_trusted: impl Fn(&Comment) -> bool,
    ) -> Result<Option<u64>, Error> {
        let call = Call::get(self.url(["issues", &issue.to_string(), "comments"]));
        let is_ours = |comment: &Comment| {
            is_trusted(comment) && comment.body.as_ref().is_some_and(|body| body.starts_with(marker))
        };
        let pick = |page: Vec<Comment>| page.into_iter().find(is_ours).map(|comment| comment.id);
        self.search(call.with_query("since", &format!("{:.0}", since - CLOCK_SLACK)), pick).await
    }

    pub async fn create_comment(&self, issue: u64, body: &str) -> Result<u64, Error> {
        let call = Call::post(self.url(["issues", &issue.to_string(), "comments"]), json!({ "body": body }));
        Ok(self.send::<Created>(&call).await?.id)
    }

    /// False when the comment has been deleted.
    pub async fn edit_comment(&self, id: u64, body: &str) -> Result<bool, Error> {
        let call = Call::patch(self.url(["issues", "comments", &id.to_string()]), json!({ "body": body }));
        Ok(found(self.send::<IgnoredAny>(&call).await)?.is_some())
    }
}
