//! Writes a triage's comment and labels. Each function takes the approval, and no text of its caller's.

use serde::de::IgnoredAny;
use serde_json::json;

use super::transport::Call;
use super::{Error, Repository};
use crate::run::{ApprovedPosting, FailedLabel, Labelling};

impl Repository<'_> {
    /// Gives the comment's id. Safe to repeat: the comment of a try whose answer was lost is found again.
    pub async fn post_comment(&self, approved: &ApprovedPosting<'_>) -> Result<u64, Error> {
        match self.find_approved_comment(approved).await? {
            Some(id) => Ok(id),
            None => self.create_comment(approved.issue(), &approved.posting().comment).await,
        }
    }

    /// One at a time, so that a label which fails takes no other with it. Only a rate limit is an error.
    pub async fn add_labels(&self, approved: &ApprovedPosting<'_>) -> Result<Labelling, Error> {
        let (url, mut labelling) =
            (self.url(["issues", &approved.issue().to_string(), "labels"]), Labelling::default());
        for label in approved.posting().labels.iter().cloned() {
            match self.send::<IgnoredAny>(&Call::post(url.clone(), json!({ "labels": [label] }))).await {
                Ok(_) => labelling.added.push(label),
                Err(error @ Error::RateLimited { .. }) => return Err(error),
                Err(error) => labelling.failed.push(FailedLabel { label, cause: error.to_string() }),
            }
        }
        Ok(labelling)
    }
}
