//! Outputs, prompts, replies and files, by digest.

use std::collections::BTreeSet;

use sqlx::{AnyConnection, query, query_scalar};

use super::{Store, StoreError};
use crate::run::{Artifact, Artifacts, Digest, RunId};

impl Store {
    /// The bytes are checked against their digest, so the chain vouches for them too.
    pub async fn artifact(&self, digest: Digest) -> Result<Vec<u8>, StoreError> {
        let content: Option<Vec<u8>> = query_scalar("SELECT content FROM artifacts WHERE digest = $1")
            .bind(digest.to_string())
            .fetch_optional(&self.pool)
            .await?;
        match content {
            Some(bytes) if Digest::of(&bytes) == digest => Ok(bytes),
            None if self.was_pruned(digest).await? => Err(StoreError::Pruned(digest)),
            _ => Err(StoreError::DamagedArtifact(digest)),
        }
    }

    /// Every run that names it has given it up.
    async fn was_pruned(&self, digest: Digest) -> sqlx::Result<bool> {
        let least = query_scalar("SELECT MIN(pruned) FROM run_artifacts WHERE digest = $1").bind(digest.to_string());
        let least: Option<i64> = least.fetch_one(&self.pool).await?;
        Ok(least == Some(1))
    }

    /// Those that were pruned are left out. Only a view asks for such: see `report::lasting`.
    pub async fn artifacts(&self, digests: impl IntoIterator<Item = Digest>) -> Result<Artifacts, StoreError> {
        let mut artifacts = Artifacts::new();
        for digest in BTreeSet::from_iter(digests) {
            match self.artifact(digest).await {
                Err(StoreError::Pruned(_)) => None,
                found => artifacts.insert(digest, found?),
            };
        }
        Ok(artifacts)
    }
}

pub(super) async fn insert(tx: &mut AnyConnection, run: &RunId, mut artifacts: Vec<Artifact>) -> sqlx::Result<()> {
    // Two runs that stored the same artifacts in different orders could each wait for the other.
    artifacts.sort_by_key(Artifact::digest);
    for artifact in &artifacts {
        query("INSERT INTO artifacts (digest, content) VALUES ($1, $2) ON CONFLICT DO NOTHING")
            .bind(artifact.digest().to_string())
            .bind(artifact.bytes())
            .execute(&mut *tx)
            .await?;
        query("INSERT INTO run_artifacts (run_id, digest) VALUES ($1, $2) ON CONFLICT DO NOTHING")
            .bind(run.as_str())
            .bind(artifact.digest().to_string())
            .execute(&mut *tx)
            .await?;
    }
    Ok(())
}
