//! What a run that no comment asked for needs of GitHub: what a delivery would have said, and an issue to report on.

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::error::found;
use super::transport::Call;
use super::webhook::{Issue, Repo};
use super::{Error, Repository};
use crate::run::{IssueText, ObjectId};

impl Repository<'_> {
    pub async fn default_branch(&self) -> Result<Option<String>, Error> {
        Ok(self.send::<Repo>(&Call::get(self.url([]))).await?.default_branch)
    }

    pub async fn issue(&self, number: u64) -> Result<Option<Issue>, Error> {
        match self.send(&Call::get(self.url(["issues", &number.to_string()]))).await {
            Err(error) if error.has_status(StatusCode::GONE) => Ok(None),
            answer => found(answer),
        }
    }

    /// Gives its number, or `None` if the repository has issues turned off.
    pub async fn open_issue(&self, IssueText { title, body }: &IssueText) -> Result<Option<u64>, Error> {
        match self.send::<Issue>(&Call::post(self.url(["issues"]), json!({ "title": title, "body": body }))).await {
            Err(error) if error.has_status(StatusCode::GONE) => Ok(None),
            answer => Ok(Some(answer?.number)),
        }
    }

    /// `None` if there are more than GitHub lists.
    pub async fn files(&self, commit: &ObjectId) -> Result<Option<Vec<String>>, Error> {
        #[derive(Deserialize)]
        struct Tree {
            tree: Vec<Entry>,
            truncated: bool,
        }
        #[derive(Deserialize)]
        struct Entry {
            path: String,
            #[serde(rename = "type")]
            kind: String,
        }
        let call = Call::get(self.url(["git", "trees", commit.as_str()])).with_query("recursive", "1");
        let Tree { tree, truncated } = self.send(&call).await?;
        Ok((!truncated).then(|| tree.into_iter().filter(|it| it.kind == "blob").map(|it| it.path).collect()))
    }
}
