//! Webhook deliveries that need work.

use jiff::Timestamp;
use sqlx::{AnyConnection, query, query_as};

use super::{Job, Store, StoreError, decode_time, jobs};

const INSERT: &str = "INSERT INTO deliveries (id, event, comment_id, payload, received_at)
    VALUES ($1, $2, $3, $4, (SELECT millis FROM clock)) ON CONFLICT DO NOTHING";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub event: String,
    pub payload: Vec<u8>,
    pub received_at: Timestamp,
}

/// The comment that a delivery brings.
#[derive(Clone, Copy)]
pub struct Posted {
    pub repo_id: u64,
    pub issue: u64,
    pub comment_id: u64,
}

/// A delivery on its way into the queue.
pub(super) struct Arrival {
    id: String,
    event: String,
    comment: Option<Posted>,
    payload: Vec<u8>,
    /// The depth of the queue at which it is turned away.
    pub room: u64,
}

impl Arrival {
    /// False for a repeat.
    pub(super) async fn insert(&self, tx: &mut AnyConnection) -> sqlx::Result<bool> {
        let insert = query(INSERT).bind(&self.id).bind(&self.event).bind(self.comment_id()).bind(&self.payload);
        if insert.execute(&mut *tx).await?.rows_affected() == 0 {
            return Ok(false);
        }
        let job = Job::Delivery { id: self.id.clone() };
        match self.comment {
            Some(Posted { repo_id, issue, .. }) => jobs::insert_in_turn(tx, &job, repo_id, issue).await?,
            None => jobs::insert(tx, &job).await?,
        }
        Ok(true)
    }

    pub(super) async fn is_repeat(&self, tx: &mut AnyConnection) -> sqlx::Result<bool> {
        let twin = query("SELECT id FROM deliveries WHERE id = $1 OR comment_id = $2");
        Ok(twin.bind(&self.id).bind(self.comment_id()).fetch_optional(tx).await?.is_some())
    }

    fn comment_id(&self) -> Option<i64> {
        self.comment.map(|comment| comment.comment_id.cast_signed())
    }
}

impl Store {
    /// Deliveries are turned away once so many jobs wait or run.
    pub fn with_max_queue(self, max_queue: u64) -> Self {
        Self { max_queue, ..self }
    }

    /// The same store, for deliveries that end work and so must get past a full queue. Anyone can write one, so
    /// their room is bounded too.
    pub fn with_room_to_spare(&self) -> Self {
        self.clone().with_max_queue(self.max_queue.saturating_mul(2))
    }

    /// Commits a delivery together with its job. False for a repeat, of the delivery or of its comment.
    pub async fn accept_delivery(
        &self,
        id: &str,
        event: &str,
        comment: Option<Posted>,
        payload: &[u8],
    ) -> Result<bool, StoreError> {
        let (id, event, payload) = (id.to_owned(), event.to_owned(), payload.to_owned());
        self.commit_arrival(Arrival { id, event, comment, payload, room: self.max_queue }).await
    }

    /// Takes out of the queue the earlier comments of its thread that wait for another try. False if none does.
    pub async fn drop_comments_before(&self, comment: Posted) -> Result<bool, StoreError> {
        let delete = query(
            "DELETE FROM jobs WHERE kind = 'delivery' AND thread = $1 AND lease IS NULL
             AND (SELECT comment_id FROM deliveries WHERE deliveries.id = jobs.subject) < $2",
        );
        let delete = delete.bind(jobs::thread(comment.repo_id, comment.issue)).bind(comment.comment_id.cast_signed());
        Ok(delete.execute(&self.pool).await?.rows_affected() > 0)
    }

    /// Takes a comment and gives it no job, so that it is never obeyed.
    pub async fn pass_over_comment(&self, id: &str, event: &str, comment_id: u64) -> Result<(), StoreError> {
        let inserted = query(INSERT).bind(id).bind(event).bind(comment_id.cast_signed()).bind(Vec::<u8>::new());
        inserted.execute(&self.pool).await?;
        Ok(())
    }

    /// Polling reads a comment many times, and only its delivery's row keeps it from being obeyed again.
    pub async fn has_taken_comment(&self, comment_id: u64) -> Result<bool, StoreError> {
        let row = query("SELECT id FROM deliveries WHERE comment_id = $1").bind(comment_id.cast_signed());
        Ok(row.fetch_optional(&self.pool).await?.is_some())
    }

    /// The delivery that a job names.
    pub async fn delivery(&self, id: &str) -> Result<Delivery, StoreError> {
        let row = query_as("SELECT event, payload, received_at FROM deliveries WHERE id = $1").bind(id);
        let (event, payload, received_at) = row.fetch_one(&self.pool).await?;
        Ok(Delivery { event, payload, received_at: decode_time(received_at)? })
    }
}
