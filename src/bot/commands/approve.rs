//! `/grappy approve`: approves the evidence that the maintainer has seen, or resumes publishing.

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::{Order, gate};
use crate::bot::messages::Reply;
use crate::run::Status;
use crate::store::{Job, Journal, StoreError};

pub async fn run(order: &Order<'_>, prefix: Option<&str>) -> Result<Option<Reply>> {
    let runs = gate::runs_here(order, prefix).await?;
    let mut journal = match gate::meant(runs, prefix, &[Status::NeedsApproval, Status::Approved]) {
        Ok(journal) => journal,
        Err(refusal) => return Ok(Some(refusal)),
    };
    let run = journal.run().id.clone();
    if journal.run().status == Status::Approved {
        order.store.enqueue(&Job::Publish { run }).await?;
        return Ok(None);
    }
    if !order.names_what_was_shown() && order.was_given_before(evidence_shown_at(order, &journal).await?) {
        return Ok(Some(Reply::BeforeEvidence(run)));
    }
    journal.append(&order.actor(), vec![journal.run().approval()?], Vec::new()).await?;
    Ok(None)
}

/// Fails, so that the job is tried again, while the edit that shows the evidence is on its way.
async fn evidence_shown_at(order: &Order<'_>, journal: &Journal) -> Result<Timestamp> {
    let (store, run) = (order.store, &journal.run().id);
    match order.sight_of(journal.run()).await? {
        Some(shown) if shown.shown_seq == journal.log().head().seq => Ok(shown.shown_at),
        // Another decision came first.
        Some(shown) if shown.shown_seq > journal.log().head().seq => Err(StoreError::Conflict.into()),
        _ => {
            store.enqueue(&Job::Report { run: run.clone() }).await?;
            bail!("the evidence of run {run} is not shown yet")
        }
    }
}
