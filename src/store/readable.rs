use std::collections::BTreeSet;

use super::{Store, StoreError, decode};
use crate::run::{Origin, RunId};

/// The repositories whose runs someone may see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readable {
    /// Every repository on this machine, and none of GitHub's.
    Local,
    /// By id, which survives a rename and is never given to another repository.
    #[cfg_attr(not(test), expect(dead_code))]
    GitHub(BTreeSet<u64>),
}

impl Readable {
    pub fn admits(&self, repo_key: &str) -> bool {
        match (self, Origin::github_repo_id(repo_key)) {
            (Self::Local, id) => id.is_none(),
            (Self::GitHub(ids), id) => id.is_some_and(|id| ids.contains(&id)),
        }
    }
}

impl Store {
    /// The number of a run's last event. A run that may not be read is one that does not exist.
    pub async fn readable_head(&self, id: &RunId, readable: &Readable) -> Result<Option<u32>, StoreError> {
        let row = sqlx::query_as("SELECT repo_key, head_seq FROM change_runs WHERE id = $1").bind(id.as_str());
        let row: Option<(String, i64)> = row.fetch_optional(&self.pool).await?;
        Ok(row.filter(|(key, _)| readable.admits(key)).map(|(_, seq)| decode(seq)).transpose()?)
    }
}
