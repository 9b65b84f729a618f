//! Commit statuses, which some CI reports in place of check runs.

use serde::Deserialize;

use super::tokens::Need;
use super::transport::Call;
use super::{Error, Repository};
use crate::run::ObjectId;

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
pub(super) struct Status {
    pub context: String,
    pub state: String,
    pub description: Option<String>,
}

impl Repository<'_> {
    /// The latest of each name. `None` without the permission to read them.
    pub(super) async fn statuses_of(&self, commit: &ObjectId) -> Result<Option<Vec<Status>>, Error> {
        let call = Call::get(self.url(["commits", commit.as_str(), "status"])).first_page();
        let need = Need::Optional { repo_id: self.address.repo_id, permission: "statuses" };
        let page = self.github.send_if_granted::<Statuses>(self.address.installation_id, need, &call).await?;
        Ok(page.map(|Statuses { mut statuses }| {
            statuses.sort_by(|one, other| one.context.cmp(&other.context));
            statuses
        }))
    }
}
