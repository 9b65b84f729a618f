//! The edits of a dry run, which no view may show without saying that they are untested.

use super::document::{Block, Fact, code};
use super::{View, markdown, trail};
use crate::run::{Proposal, Status};

const UNTESTED: &str =
    "UNTESTED: these edits come from a dry run. No patched code was run, and they cannot be approved.";

impl<'a> View<'a> {
    pub(super) fn untested_patch(&self) -> Option<&'a Proposal> {
        self.run.untested_proposal().filter(|_| self.run.status == Status::Drafted)
    }

    pub(super) fn untested_edits(&self) -> Vec<Block> {
        let Some(patch) = self.untested_patch() else { return Vec::new() };
        let edits = vec![Block::Paragraph(UNTESTED.into()), self.diff(patch)];
        trail::titled("The plan", self.plan()).into_iter().chain(trail::titled("The edits", edits)).collect()
    }

    /// `git apply` and `patch` skip what stands above a diff.
    pub(super) fn untested_diff(&self) -> Option<Vec<u8>> {
        let diff = self.artifacts.get(&self.untested_patch()?.diff)?;
        Some([format!("{UNTESTED}\n\n").as_bytes(), diff].concat())
    }

    pub(super) fn untested_draft(&self) -> Option<Vec<u8>> {
        self.untested_patch().map(|_| markdown::render(&self.summary()).into_bytes())
    }

    pub(super) fn way_to_a_test(&self) -> Fact {
        let by_verify =
            say!["Or give the ", code("patch.diff"), " of ", code("--out"), " to ", code("grappy verify"), "."];
        Fact::new("Test", say!["Run it again without ", code("--dry-run"), ". ", by_verify])
    }
}
