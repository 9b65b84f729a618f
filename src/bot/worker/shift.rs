//! One job, from its claim until its lease is given up.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument as _, Span};

use super::LEASE;
use super::verdict::{Verdict, tries};
use crate::bot::{Bot, cancelling, commands, following, publishing, repairing, reporting};
use crate::store::{Job, Lane, Lease, Store, StoreError};

const RENEW_EVERY: Duration = Duration::from_secs(5);
/// A call to GitHub that is under way should end before another worker looks for its effect.
const GRACE_FOR_QUICK_JOBS: Duration = Duration::from_secs(5);

pub async fn see_through(bot: Arc<Bot>, lease: Lease, stop: CancellationToken) {
    let (kind, subject) = lease.job.kind_and_subject();
    let (delivery, run) = if kind == "delivery" { (Some(subject), None) } else { (None, Some(subject)) };
    // At this level, the ids are on every line that is written, whatever the log's own level.
    let span = tracing::error_span!("job", kind, delivery, run);
    async {
        let result = if lease.claims > tries(&lease.job) {
            let (tried, deaths) = (lease.claims - 1, lease.claims - 1 - lease.failures);
            Some(Err(anyhow!("Grappy's process died during {deaths} of {tried} tries.")))
        } else {
            attend(&bot, &lease, &stop).await
        };
        if let Err(error) = settle(&bot, &lease, result).await {
            tracing::warn!(error = format!("{error:#}"), "the job is left for when its lease runs out");
        }
    }
    .instrument(span)
    .await;
}

/// `None` when the job was cut short. It gets a thread of its own, so that its parsing and hashing never
/// delay a webhook or the renewal of a lease.
async fn attend(bot: &Arc<Bot>, lease: &Lease, stop: &CancellationToken) -> Option<Result<()>> {
    let cut_short = CancellationToken::new();
    let mut working = tokio::task::spawn_blocking({
        let (bot, lease, cut_short, span) = (Arc::clone(bot), lease.clone(), cut_short.clone(), Span::current());
        move || Handle::current().block_on(cut_short.run_until_cancelled(perform(&bot, &lease)).instrument(span))
    });
    let grace = if lease.job.lane() == Lane::Quick { GRACE_FOR_QUICK_JOBS } else { Duration::ZERO };
    let stopping = async {
        stop.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    let ended = tokio::select! {
        ended = &mut working => Some(ended),
        () = keep_lease(&bot.store, lease) => None,
        () = stopping => None,
    };
    cut_short.cancel();
    let ended = match ended {
        Some(ended) => ended,
        None => working.await,
    };
    ended.unwrap_or_else(|panic| Some(Err(panic.into())))
}

/// Returns when the lease is lost.
async fn keep_lease(store: &Store, lease: &Lease) {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        match store.renew(lease, LEASE).await {
            Ok(()) => {}
            Err(StoreError::LeaseLost) => return,
            Err(error) => tracing::warn!(error = error.to_string(), "could not renew the lease"),
        }
    }
}

async fn perform(bot: &Bot, lease: &Lease) -> Result<()> {
    match &lease.job {
        Job::Delivery { id } => commands::obey(bot, id, lease.failures).await,
        Job::Repair { run } => cancelling::unless_cancelled(&bot.store, run, repairing::repair(bot, run, lease)).await,
        Job::Report { run } => reporting::report(bot, run).await,
        Job::Publish { run } => publishing::publish(bot, run, lease).await,
        Job::Follow { run } => following::follow(bot, run).await,
    }
}

async fn settle(bot: &Bot, lease: &Lease, result: Option<Result<()>>) -> Result<()> {
    let error = match result {
        None => return Ok(bot.store.put_back(lease, Duration::ZERO).await?),
        Some(Ok(())) => return Ok(bot.store.finish(lease).await?),
        Some(Err(error)) => error,
    };
    let (why, verdict) = (format!("{error:#}"), Verdict::on(&error, &lease.job, lease.claims));
    tracing::warn!(error = why, ?verdict, "the job failed");
    match verdict {
        Verdict::Wait(delay) => bot.store.put_back(lease, delay).await?,
        Verdict::Retry(delay) => bot.store.fail(lease, delay, &why).await?,
        Verdict::GiveUp => {
            give_up(bot, lease, why).await?;
            bot.store.finish(lease).await?;
        }
    }
    Ok(())
}

async fn give_up(bot: &Bot, lease: &Lease, why: String) -> Result<()> {
    match &lease.job {
        Job::Repair { run } => repairing::give_up(bot, run, lease, why).await,
        Job::Publish { run } => publishing::give_up(bot, run, lease, why).await,
        // These fail when GitHub cannot be told anything, so the log has to do.
        Job::Delivery { .. } | Job::Report { .. } | Job::Follow { .. } => Ok(()),
    }
}
