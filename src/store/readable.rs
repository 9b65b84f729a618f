use std::collections::BTreeSet;

use super::{Store, StoreError, decode};
use crate::run::{Origin, RunId};

/// The repositories whose runs someone may see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readable {
    /// All that the database holds, as the command line shows it.
    Local,
    /// By id, which survives a rename and is never given to another repository.
    GitHub(BTreeSet<u64>),
}

impl Readable {
    pub fn admits(&self, repo_key: &str) -> bool {
        match self {
            Self::Local => true,
            Self::GitHub(ids) => Origin::github_repo_id(repo_key).is_some_and(|id| ids.contains(&id)),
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
