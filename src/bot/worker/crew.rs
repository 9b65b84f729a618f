//! The jobs that one process has in one lane.

use std::sync::Arc;

use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::{LEASE, shift};
use crate::bot::Bot;
use crate::store::{Lane, StoreError};

/// A job that has been interrupted so often in a row may be what kills the process.
const SUSPECT_AFTER: u32 = 3;

pub struct Crew {
    lane: Lane,
    size: usize,
    running: JoinSet<()>,
    /// No job starts beside it, or each of its deaths would count against them too.
    suspect: Option<AbortHandle>,
}

impl Crew {
    pub fn new(lane: Lane, size: usize) -> Self {
        Self { lane, size, running: JoinSet::new(), suspect: None }
    }

    pub async fn fill(&mut self, bot: &Arc<Bot>, stop: &CancellationToken) -> Result<(), StoreError> {
        while self.running.len() < self.size
            && self.suspect.as_ref().is_none_or(AbortHandle::is_finished)
            && !stop.is_cancelled()
            && let Some(lease) = bot.store.claim(self.lane, LEASE).await?
        {
            let is_suspect = lease.interruptions() >= SUSPECT_AFTER;
            let shift = self.running.spawn(shift::see_through(Arc::clone(bot), lease, stop.clone()));
            self.suspect = is_suspect.then_some(shift);
        }
        Ok(())
    }

    pub async fn one_ends(&mut self) {
        if self.running.join_next().await.is_none() {
            std::future::pending().await
        }
    }

    pub async fn finish(self) {
        self.running.join_all().await;
    }
}
