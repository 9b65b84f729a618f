//! What is gathered about a patch once it has passed. It informs whoever approves, and decides nothing.
//!
//! A further kind of evidence is a variant and a field here, a file in `repair/evidence/` with its line in that
//! directory's `mod.rs`, and its words in `report/facts.rs`. The log, the driver and the JSON take it from here.

use serde::{Deserialize, Serialize};

use super::{Behaviour, ModelAnswer, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvidenceStep {
    Behaviour,
    Strength,
    Review,
}

/// Stored as any other event is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "payload", rename_all = "snake_case")]
pub enum EvidenceEvent {
    BehaviourCompared(Behaviour),
    StrengthMeasured(Strength),
    ReviewVerdict(ModelAnswer<Review>),
}

/// Each field is one of the run's JSON too.
#[derive(Clone, Debug, Default, Serialize)]
pub struct PatchEvidence {
    pub behaviour: Option<Behaviour>,
    pub strength: Option<Strength>,
    pub review: Option<ModelAnswer<Review>>,
}

impl PatchEvidence {
    /// The review comes last, since the reviewer is shown the rest.
    pub(super) fn next_step(&self) -> Option<EvidenceStep> {
        let steps = [
            (EvidenceStep::Behaviour, self.behaviour.is_some()),
            (EvidenceStep::Strength, self.strength.is_some()),
            (EvidenceStep::Review, self.review.is_some()),
        ];
        steps.into_iter().find_map(|(step, is_done)| (!is_done).then_some(step))
    }

    pub(super) fn record(&mut self, event: EvidenceEvent) {
        match event {
            EvidenceEvent::BehaviourCompared(behaviour) => self.behaviour = Some(behaviour),
            EvidenceEvent::StrengthMeasured(strength) => self.strength = Some(strength),
            EvidenceEvent::ReviewVerdict(review) => self.review = Some(review),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub verdict: ReviewVerdict,
    pub rationale: String,
    pub concerns: Vec<String>,
}

impl Review {
    pub fn has_concerns(&self) -> bool {
        self.verdict == ReviewVerdict::Concerns || !self.concerns.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewVerdict {
    NoConcerns,
    Concerns,
}

/// How well the tests check a patch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Strength {
    /// New or changed lines that hold code.
    pub lines_run: Vec<Place>,
    pub lines_not_run: Vec<Place>,
    /// No test reached these. Here and below, a rename is one hunk, and prose is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hunks_not_run: Vec<Place>,
    pub hunks_needed: Vec<Place>,
    /// The tests pass without these.
    pub hunks_not_needed: Vec<Place>,
    /// Mutants are tried only in a thorough run.
    pub mutants_caught: u32,
    pub mutants_missed: Vec<Mutant>,
    /// What there was no time for.
    pub hunks_skipped: u32,
    pub mutants_skipped: u32,
}

impl Strength {
    /// The hunks that the tests pass without, apart from those that they do not reach at all.
    pub fn hunks_run_but_not_needed(&self) -> impl Iterator<Item = &Place> {
        self.hunks_not_needed.iter().filter(|place| !self.hunks_not_run.contains(place))
    }

    /// The lines that no test runs, apart from each that begins a hunk which no test reaches.
    pub fn other_lines_not_run(&self) -> impl Iterator<Item = &Place> {
        self.lines_not_run.iter().filter(|place| !self.hunks_not_run.contains(place))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mutant {
    pub place: Place,
    pub from: String,
    pub to: String,
}
