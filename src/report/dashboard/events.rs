//! An event, opened: its text, and its payload as the log holds it.

use jiff::Timestamp;

use crate::report::View;
use crate::report::document::{Block, code};
use crate::report::html::Html;
use crate::report::text::{clipped, tail};
use crate::report::timeline::told_with_actor;
use crate::run::{Digest, Entry, Event};

/// How many bytes of a text the timeline holds. The replay holds all.
pub(super) const IN_THE_TIMELINE: usize = 16 << 10;

pub struct EventView {
    pub seq: u32,
    pub at: Timestamp,
    pub kind: String,
    pub told: Html,
    pub body: Html,
    /// A step on the way, which the next finding sums up.
    pub is_routine: bool,
    pub is_cut_short: bool,
    /// Unless it is pruned or lost.
    pub text: Option<Digest>,
}

/// The text that an event names by its digest, and what to call it.
pub fn attached(event: &Event) -> Option<(&'static str, Digest)> {
    Some(match event {
        Event::ReproAttempted(test_run) | Event::TestRun(test_run) => ("Output", test_run.output),
        Event::PatchProposed(proposal) | Event::PatchTrimmed { proposal, .. } => ("Patch", proposal.diff),
        Event::SampleDrawn(sample) => ("Patch", sample.proposal.as_ref()?.diff),
        Event::ModelCallStarted(intent) => ("Prompt", intent.prompt),
        Event::ModelCallFinished(reply) => ("Reply", reply.text),
        Event::ValuesObserved { values } => ("Values", *values),
        Event::LookedUp(look_up) => ("Answer", look_up.answer),
        _ => return None,
    })
}

impl View<'_> {
    /// With all of its text, however long.
    pub fn last_event(&self) -> Option<EventView> {
        self.log.records().last().map(|record| self.event(record, usize::MAX))
    }

    /// As it may be shown.
    pub fn text(&self, digest: Digest) -> String {
        self.shown(digest)
    }

    pub(super) fn event(&self, (entry, event): &(Entry, Event), bytes: usize) -> EventView {
        let text = attached(event).map(|(name, digest)| (name, self.shown(digest)));
        let payload = serde_json::from_str::<serde_json::Value>(&entry.payload).unwrap_or_default();
        let payload = format!("{payload:#}");
        let is_cut_short = payload.len() > bytes || text.as_ref().is_some_and(|(_, text)| text.len() > bytes);
        let stored = vec![
            Block::Output(clipped(&payload, bytes).into_owned()),
            Block::Footnote(say!["By ", entry.actor.name(), ". SHA-256 ", code(entry.hash.to_string())]),
        ];
        let blocks = match text {
            None => stored,
            Some((name, text)) => {
                let shown = match name {
                    "Patch" if text.len() <= bytes => Block::Diff(text),
                    "Output" => Block::Output(tail(&text, bytes).into_owned()),
                    _ => Block::Output(clipped(&text, bytes).into_owned()),
                };
                vec![shown, Block::Fold { title: "As the log holds it", blocks: stored }]
            }
        };
        let html = self.renderer(None);
        EventView {
            seq: entry.seq,
            at: entry.time(),
            kind: entry.kind.clone(),
            told: html.line(&told_with_actor(self.run, entry, event)),
            body: html.blocks(&blocks),
            is_routine: matches!(event, Event::RunStarted { .. } | Event::OracleFrozen(_) | Event::EnvironmentReady(_))
                || attached(event).is_some_and(|(name, _)| name != "Patch"),
            is_cut_short,
            text: attached(event).map(|(_, digest)| digest).filter(|digest| self.artifacts.contains_key(digest)),
        }
    }
}
