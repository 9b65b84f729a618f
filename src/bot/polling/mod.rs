//! Asks GitHub for what no webhook brought: all of it on a laptop, and on a server what came while it was down.

mod comments;
mod indexes;
mod runs;
mod sync;
mod tally;

use std::time::Duration;

use anyhow::Result;

use self::tally::Tally;
use crate::github::{self, Address, GitHub, Listed};
use crate::store::Store;

/// The network is often not up yet when a machine starts or wakes.
const RETRY_WITHIN: Duration = Duration::from_secs(30);

pub struct Poller {
    store: Store,
    github: GitHub,
    every: Duration,
    tally: Tally,
    /// Among the runs that are followed, which take turns.
    next_run: usize,
}

impl Poller {
    pub fn new(store: Store, github: GitHub, every: Duration) -> Self {
        Self { store, github, every, tally: Tally::default(), next_run: 0 }
    }

    /// Never returns. It may be dropped at any point, since a bookmark moves only past comments that are stored.
    pub async fn run(mut self) {
        loop {
            if let Err(error) = self.round().await {
                self.tally.fail("the App", &error);
            }
            let pause = if self.tally.has_passing_failure() { self.every.min(RETRY_WITHIN) } else { self.every };
            self.tally.end_round();
            tokio::time::sleep(pause).await;
        }
    }

    /// One installation or repository that fails holds up no other.
    async fn round(&mut self) -> Result<()> {
        let mut read = Vec::new();
        for repos in self.sync().await? {
            read.extend(self.read(&repos).await);
        }
        self.follow_runs(&read.iter().map(|address| address.repo_id).collect()).await?;
        self.refresh_an_index(&read).await
    }

    /// The repositories are one installation's, and so share a rate limit. Gives those that were read.
    async fn read(&mut self, repos: &[Listed]) -> Vec<Address> {
        let mut read = Vec::new();
        for repo in repos.iter().filter(|repo| !repo.is_archived) {
            match comments::take_in_new(&self.store, &self.github, repo).await {
                Ok(()) => read.push(repo.address.clone()),
                Err(error) => {
                    self.tally.fail(&repo.address.name, &error);
                    if matches!(error.downcast_ref(), Some(github::Error::RateLimited { .. })) {
                        break;
                    }
                }
            }
        }
        read
    }
}
