//! The passages that triage searches, and their embeddings. Each query here is bound to one repository.

use std::collections::HashMap;

use serde_json::json;
use sqlx::{query, query_as, query_scalar};

use super::{Shelves, StoreError, decode};
use crate::run::{Digest, Provenance};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shelf {
    Issues,
    Pulls,
    Runs,
    Code,
}

/// An issue, a pull request, a run or a file. One with no passages is removed.
pub struct Document {
    pub shelf: Shelf,
    pub source: String,
    pub version: String,
    pub thread: Option<u64>,
    pub is_partial: bool,
    pub passages: Vec<Passage>,
}

pub struct Passage {
    pub from: Provenance,
    pub title: String,
    pub text: String,
    pub terms: String,
}

/// A passage without its text.
pub struct Card {
    pub from: Provenance,
    pub version: String,
    pub thread: Option<u64>,
    pub digest: Digest,
    pub terms: String,
}

impl Shelf {
    pub const ALL: [Self; 4] = [Self::Issues, Self::Pulls, Self::Runs, Self::Code];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Issues => "issues",
            Self::Pulls => "pulls",
            Self::Runs => "runs",
            Self::Code => "code",
        }
    }
}

impl Document {
    pub fn gone(shelf: Shelf, source: String) -> Self {
        Self { shelf, source, version: String::new(), thread: None, is_partial: false, passages: Vec::new() }
    }
}

impl Shelves<'_> {
    /// Of each source.
    pub async fn versions(&self, shelf: Shelf) -> Result<HashMap<String, String>, StoreError> {
        let rows =
            query_as("SELECT source, version FROM retrieval_passages WHERE repo_key = $1 AND shelf = $2 AND part = 0");
        let rows: Vec<(String, String)> =
            rows.bind(&self.repo_key).bind(shelf.name()).fetch_all(&self.store.pool).await?;
        Ok(rows.into_iter().collect())
    }

    pub async fn replace(&self, documents: &[Document]) -> Result<(), StoreError> {
        if documents.is_empty() {
            return Ok(());
        }
        let mut tx = self.begin().await?;
        for document in documents {
            query("DELETE FROM retrieval_passages WHERE repo_key = $1 AND shelf = $2 AND source = $3")
                .bind(&self.repo_key)
                .bind(document.shelf.name())
                .bind(&document.source)
                .execute(&mut *tx)
                .await?;
            for (part, passage) in (0_i64..).zip(&document.passages) {
                // PostgreSQL's text cannot hold a NUL.
                let [title, text] = [&passage.title, &passage.text].map(|text| text.replace('\0', ""));
                query(
                    "INSERT INTO retrieval_passages
                         (repo_key, shelf, source, part, version, thread, is_partial, provenance, digest, terms, title, body)
                     VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
                )
                .bind(&self.repo_key)
                .bind(document.shelf.name())
                .bind(&document.source)
                .bind(part)
                .bind(&document.version)
                .bind(document.thread.map(u64::cast_signed))
                .bind(i64::from(document.is_partial))
                .bind(json!(passage.from).to_string())
                .bind(Digest::of(format!("{title}\0{text}")).to_string())
                .bind(&passage.terms)
                .bind(title)
                .bind(text)
                .execute(&mut *tx)
                .await?;
            }
        }
        Ok(tx.commit().await?)
    }

    /// In an order that is the same on both databases.
    pub async fn cards(&self, shelf: Shelf) -> Result<Vec<Card>, StoreError> {
        type Row = (String, i64, String, String, Option<i64>, String, String);
        let rows = query_as(
            "SELECT source, part, provenance, version, thread, digest, terms FROM retrieval_passages
             WHERE repo_key = $1 AND shelf = $2",
        );
        let mut rows: Vec<Row> = rows.bind(&self.repo_key).bind(shelf.name()).fetch_all(&self.store.pool).await?;
        rows.sort_unstable();
        let cards = rows.into_iter().map(|(_, _, from, version, thread, digest, terms)| {
            let from = serde_json::from_str(&from).map_err(|error| sqlx::Error::Decode(error.into()))?;
            Ok(Card { from, version, thread: thread.map(i64::cast_unsigned), digest: decode(digest)?, terms })
        });
        cards.collect()
    }

    /// The title and the text, unless the passage has been replaced since.
    pub async fn text(&self, digest: Digest) -> Result<Option<(String, String)>, StoreError> {
        let row = query_as("SELECT title, body FROM retrieval_passages WHERE repo_key = $1 AND digest = $2 LIMIT 1");
        Ok(row.bind(&self.repo_key).bind(digest.to_string()).fetch_optional(&self.store.pool).await?)
    }

    /// The numbers of threads that are not read in full, newest first.
    pub async fn partial_threads(&self, limit: u32) -> Result<Vec<u64>, StoreError> {
        let numbers = query_scalar(
            "SELECT thread FROM retrieval_passages WHERE repo_key = $1 AND is_partial = 1 ORDER BY thread DESC LIMIT $2",
        );
        let numbers: Vec<i64> = numbers.bind(&self.repo_key).bind(i64::from(limit)).fetch_all(&self.store.pool).await?;
        Ok(numbers.into_iter().map(i64::cast_unsigned).collect())
    }

    /// Drops those that another model made, and those of passages that are gone.
    pub async fn prune_vectors(&self, model: &str) -> Result<(), StoreError> {
        let mut tx = self.begin().await?;
        let delete = query(
            "DELETE FROM retrieval_vectors WHERE repo_key = $1 AND (model <> $2 OR NOT EXISTS (
                 SELECT 1 FROM retrieval_passages AS passages
                 WHERE passages.repo_key = $1 AND passages.digest = retrieval_vectors.digest
             ))",
        );
        delete.bind(&self.repo_key).bind(model).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    pub async fn vectors(&self, model: &str) -> Result<HashMap<Digest, Vec<f32>>, StoreError> {
        let rows = query_as("SELECT digest, embedding FROM retrieval_vectors WHERE repo_key = $1 AND model = $2");
        let rows: Vec<(String, Vec<u8>)> = rows.bind(&self.repo_key).bind(model).fetch_all(&self.store.pool).await?;
        let floats = |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        rows.into_iter().map(|(digest, bytes)| Ok((decode(digest)?, floats(&bytes)))).collect()
    }

    pub async fn save_vectors(&self, model: &str, vectors: &[(Digest, Vec<f32>)]) -> Result<(), StoreError> {
        let mut tx = self.begin().await?;
        for (digest, vector) in vectors {
            query(
                "INSERT INTO retrieval_vectors (repo_key, digest, model, embedding) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (repo_key, digest) DO UPDATE SET model = excluded.model, embedding = excluded.embedding",
            )
            .bind(&self.repo_key)
            .bind(digest.to_string())
            .bind(model)
            .bind(vector.iter().flat_map(|part| part.to_le_bytes()).collect::<Vec<u8>>())
            .execute(&mut *tx)
            .await?;
        }
        Ok(tx.commit().await?)
    }
}
