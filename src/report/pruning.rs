//! What outlasts pruning, and how a view says that the rest is gone.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{View, proof};
use crate::run::{Digest, Log};

/// The artifacts that are never pruned: every diff, and all that a proof carries or a retry takes over.
pub fn lasting(log: &Log) -> BTreeSet<Digest> {
    let run = log.run();
    let diffs = run.attempts.iter().filter_map(|attempt| Some(attempt.proposal.as_ref()?.diff));
    let supplied = run.request.supplies.iter().map(|supply| supply.diff);
    diffs.chain(supplied).chain(proof::needed(log)).chain(run.request.inherited()).collect()
}

pub fn pruning_note(at: Timestamp) -> String {
    format!(
        "This run's test output, prompts and replies were pruned on {}. Its log, its patches and its proof are whole.",
        at.strftime("%F")
    )
}

impl<'a> View<'a> {
    /// When the run was pruned, if it was. The log does not know, since an ended one takes no event.
    pub fn pruned_at(self, pruned_at: Option<Timestamp>) -> Self {
        Self { pruned_at, ..self }
    }

    pub fn with_damaged(self, damaged: &'a [Digest]) -> Self {
        Self { damaged, ..self }
    }
}
