//! The queue. Every time in it is read from the database's clock, so workers' clocks need not agree.

use sqlx::{AnyConnection, AssertSqlSafe, query};

use super::{Store, StoreError, decode};
use crate::run::{Origin, RunId};

/// A comment waits for those before it on its thread, or a `cancel` could overtake its `fix`. It does not wait out
/// the delay of one that has failed, which may never succeed.
pub(super) const IN_TURN: &str = "NOT EXISTS (
    SELECT 1 FROM jobs AS earlier WHERE earlier.thread = jobs.thread AND earlier.id < jobs.id
    AND (earlier.failures = 0 OR earlier.lease IS NOT NULL OR earlier.due_at <= (SELECT millis FROM clock))
)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Job {
    Delivery { id: String },
    Repair { run: RunId },
    Report { run: RunId },
    Publish { run: RunId },
    Follow { run: RunId },
}

/// Workers serve the lanes apart, so that an approval never waits behind a test suite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Quick,
    Slow,
}

impl Job {
    pub fn lane(&self) -> Lane {
        if matches!(self, Self::Repair { .. }) { Lane::Slow } else { Lane::Quick }
    }

    pub fn kind_and_subject(&self) -> (&'static str, &str) {
        match self {
            Self::Delivery { id } => ("delivery", id),
            Self::Repair { run } => ("repair", run.as_str()),
            Self::Report { run } => ("report", run.as_str()),
            Self::Publish { run } => ("publish", run.as_str()),
            Self::Follow { run } => ("follow", run.as_str()),
        }
    }

    pub(super) fn from_stored(kind: &str, subject: String) -> sqlx::Result<Self> {
        Ok(match kind {
            "delivery" => Self::Delivery { id: subject },
            "repair" => Self::Repair { run: decode(subject)? },
            "report" => Self::Report { run: decode(subject)? },
            "publish" => Self::Publish { run: decode(subject)? },
            "follow" => Self::Follow { run: decode(subject)? },
            _ => return Err(sqlx::Error::Decode(format!("a `{kind}` job needs a newer Grappy").into())),
        })
    }
}

impl Lane {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Quick => "quick",
            Self::Slow => "slow",
        }
    }
}

impl Store {
    /// A twin that waits stands for both, and keeps its delay. A twin that is running runs once more afterwards.
    pub async fn enqueue(&self, job: &Job) -> Result<(), StoreError> {
        insert(&mut *self.pool.acquire().await?, job).await?;
        self.wake_workers();
        Ok(())
    }

    /// Whether any job is due or running. One that waits out a delay, or its turn, is neither.
    pub async fn is_busy(&self) -> Result<bool, StoreError> {
        let busy = format!(
            "SELECT id FROM jobs WHERE lease IS NOT NULL OR (due_at <= (SELECT millis FROM clock) AND {IN_TURN}) LIMIT 1"
        );
        Ok(query(AssertSqlSafe(busy)).fetch_optional(&self.pool).await?.is_some())
    }
}

pub(super) async fn insert(tx: &mut AnyConnection, job: &Job) -> sqlx::Result<()> {
    insert_on(tx, job, None).await
}

/// For a job that waits for those before it on an issue or a pull request.
pub(super) async fn insert_in_turn(tx: &mut AnyConnection, job: &Job, repo_id: u64, issue: u64) -> sqlx::Result<()> {
    insert_on(tx, job, Some((repo_id, issue))).await
}

async fn insert_on(tx: &mut AnyConnection, job: &Job, place: Option<(u64, u64)>) -> sqlx::Result<()> {
    let (kind, subject) = job.kind_and_subject();
    query(
        "INSERT INTO jobs (kind, subject, lane, thread, repo_key, due_at)
         VALUES (
             $1, $2, $3, $4, COALESCE($5, (SELECT repo_key FROM change_runs WHERE id = $2), ''),
             (SELECT millis FROM clock)
         )
         ON CONFLICT (kind, subject) DO UPDATE SET again = 1, thread = COALESCE(excluded.thread, jobs.thread)",
    )
    .bind(kind)
    .bind(subject)
    .bind(job.lane().name())
    .bind(place.map(|(repo_id, issue)| thread(repo_id, issue)))
    .bind(place.map(|(repo_id, _)| Origin::github_repo_key(repo_id)))
    .execute(tx)
    .await?;
    Ok(())
}

pub(super) fn thread(repo_id: u64, issue: u64) -> String {
    format!("{repo_id}#{issue}")
}
