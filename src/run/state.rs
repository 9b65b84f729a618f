//! All that is known of a run. `fold.rs` builds it from the log.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::{
    Actor, Bisection, Branch, CallEnd, CallIntent, CallReply, Caps, Ci, Code, Comparison, Decision, Diagnostic, Digest,
    Drafting, Ending, EnvironmentFacts, Event, GaveUp, Green, IntroducedBy, Localization, LookUp, ModelAnswer,
    ModelCall, ObjectId, Oracle, PatchEvidence, PatchSample, PatchScore, Planning, Proposal, Proposer, PullEnd,
    PullRequest, Red, Request, Review, ReviewResponse, Role, RunId, RunKind, SearchStats, Status, Suspect, TestRun,
    TestedTree, ToolResults, TriageState, Warning,
};

/// A flaky CI can turn for ever. Later results are recorded, and shown when the pull request ends.
const CI_TURNS_SHOWN: usize = 3;

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub request: Request,
    pub requester: Actor,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub status: Status,
    pub oracle: Option<Oracle>,
    pub environment: Option<EnvironmentFacts>,
    pub red_runs: Vec<TestRun>,
    pub red: Option<Red>,
    pub bisection: Option<Bisection>,
    pub baseline: Option<TestRun>,
    pub localization: Option<Localization>,
    pub searched: Option<SearchStats>,
    pub planning: Option<Planning>,
    pub attempts: Vec<Attempt>,
    pub calls: Vec<ModelCall>,
    pub turns: ModelTurns,
    pub triage: TriageState,
    pub drafting: Drafting,
    /// What waits, or waited, for a decision, and since when.
    pub tested_tree: Option<(TestedTree, Timestamp)>,
    pub decided: Option<DecisionRecord>,
    /// Why publishing last failed, until it succeeds.
    pub publish_failure: Option<String>,
    pub pull_request: Option<PullRequest>,
    /// Each result that differed from the one before.
    pub ci: Vec<Ci>,
    pub pull_end: Option<PullEnd>,
    /// The branch that a local approval made.
    pub local_branch: Option<Branch>,
    pub ending: Option<Ending>,
    /// The causes of the infrastructure failures since the run last got further.
    pub infrastructure_failures: Vec<String>,
    /// Time spent working, without time in a queue, in a crash or waiting for approval.
    pub working_time: Duration,
    /// The part of that which counts against the repair cap.
    pub repair_time: Duration,
    /// How long the call in hand has been put off, in all, for a busy provider.
    pub waited: Duration,
    /// The part of that which comes before the next step.
    pub wait_due: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct Attempt {
    pub number: u32,
    pub proposal: Option<Proposal>,
    pub hunks_dropped: u32,
    pub test_runs: Vec<TestRun>,
    pub green: Option<Green>,
    pub comparison: Option<Comparison>,
    pub tooling: Option<ToolResults>,
    pub evidence: PatchEvidence,
    pub refusal: Option<Diagnostic>,
    /// To the concerns of its review.
    pub response: Option<ReviewResponse>,
}

#[derive(Clone, Debug)]
pub struct DecisionRecord {
    pub decision: Decision,
    pub by: Actor,
    pub at: Timestamp,
    /// The hash of the decision's event, which vouches for all the evidence before it.
    pub log_head: Digest,
}

impl Attempt {
    /// GREEN was earned, if there is a target, and no test was lost. The suite is compared only after GREEN.
    pub fn passed(&self) -> bool {
        let nothing_lost = self.comparison.as_ref().is_some_and(|suite| suite.lost.is_empty());
        let exits_with_0 = self.green.as_ref().is_some_and(|green| green.by_exit_code);
        self.proposal.is_some() && (nothing_lost || exits_with_0) && self.refusal.is_none()
    }

    /// What its reviewer objected to.
    pub fn concerns(&self) -> &[String] {
        self.evidence.review.as_ref().and_then(ModelAnswer::answer).map_or(&[], |review| &review.concerns)
    }

    pub(super) fn score(&self) -> PatchScore {
        match self.passed() {
            true => PatchScore::Passes,
            false if self.green.as_ref().is_some_and(|green| green.by_exit_code) => PatchScore::FailsChecks,
            false => PatchScore::short_of_passing(self.comparison.as_ref(), &self.test_runs),
        }
    }
}

impl Run {
    /// Until its test is approved, such a run has no target, and so no oracle and no patch.
    pub fn is_drafting(&self) -> bool {
        self.request.draft_from.is_some() && self.request.targets.is_empty()
    }

    pub fn caps(&self) -> Caps {
        let of_triage = self.triage.routing.as_ref().map(|routing| routing.caps);
        self.oracle.as_ref().map(|oracle| oracle.caps).or(of_triage).unwrap_or(self.request.caps)
    }

    /// The attempt whose patch passed everything.
    pub fn passing_attempt(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| attempt.passed())
    }

    /// The latest attempt, unless it has failed.
    pub fn open_attempt(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| attempt.refusal.is_none())
    }

    /// The attempt whose patch passed, and was then replaced in answer to its review.
    pub fn revised_attempt(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.response == Some(ReviewResponse::Revised))
    }

    /// Whether the coder has yet to answer the reviewer's concerns. It gets one round, which counts as an attempt.
    pub fn is_revising(&self) -> bool {
        self.passing_attempt().is_some_and(|attempt| !attempt.concerns().is_empty())
            && self.attempts.iter().all(|attempt| attempt.response.is_none())
            && self.attempts.len() < self.caps().attempts as usize
    }

    /// Whether what it does now counts against the `repair-seconds` cap.
    pub fn is_on_repair_time(&self) -> bool {
        matches!(self.status, Status::Planning | Status::Fixing) || self.is_revising()
    }

    /// The edits at which a dry run stops.
    pub fn untested_proposal(&self) -> Option<&Proposal> {
        self.open_attempt().filter(|_| self.request.dry_run)?.proposal.as_ref()
    }

    /// The most recent patch that applied, whatever became of it.
    pub fn latest_proposal(&self) -> Option<&Proposal> {
        self.attempts.iter().rev().find_map(|attempt| attempt.proposal.as_ref())
    }

    /// The latest patch's warnings, then the reviewer's concerns. A reviewer can add, never clear.
    pub fn warnings(&self) -> Vec<Warning> {
        let latest = self.attempts.iter().rfind(|attempt| attempt.proposal.is_some());
        let in_the_diff = latest.iter().flat_map(|attempt| &attempt.proposal).flat_map(|proposal| &proposal.warnings);
        let in_the_runs = latest.iter().flat_map(|attempt| &attempt.green).flat_map(|green| &green.warnings);
        let in_the_calls = latest.iter().flat_map(|attempt| &attempt.evidence.behaviour).flat_map(|it| &it.warnings);
        let found = in_the_diff.chain(in_the_runs).chain(in_the_calls).cloned();
        // A revision that nobody reviewed is not known to have met the concerns that it answers.
        let reviewed = match self.review().and_then(ModelAnswer::answer) {
            Some(_) => self.attempts.last(),
            None => self.revised_attempt(),
        };
        let concerns = reviewed.into_iter().flat_map(Attempt::concerns);
        let raised = concerns.map(|concern| Warning {
            kind: Warning::REVIEWER_CONCERN.to_owned(),
            message: concern.clone(),
            place: None,
        });
        found.chain(self.supply_warnings()).chain(raised).collect()
    }

    pub fn review(&self) -> Option<&ModelAnswer<Review>> {
        self.attempts.last()?.evidence.review.as_ref()
    }

    pub fn introduced_by(&self) -> Option<&IntroducedBy> {
        self.bisection.as_ref()?.introduced_by.as_ref()
    }

    pub fn cause(&self) -> Option<&Diagnostic> {
        self.ending.as_ref().and_then(Ending::cause)
    }

    /// The replies on record for a role, which are used again instead of being asked for again.
    pub fn replies(&self, role: Role) -> impl Iterator<Item = (&CallIntent, &CallReply)> {
        self.calls.iter().filter_map(move |call| match &call.end {
            Some(CallEnd::Replied(reply)) if call.intent.role == role => Some((&call.intent, reply)),
            _ => None,
        })
    }

    pub fn workflow(&self) -> Workflow<'_> {
        match self.request.kind {
            _ if self.is_drafting() => Workflow::Drafting,
            RunKind::Fix | RunKind::Repro | RunKind::Verify { .. } => Workflow::Repair,
            RunKind::Triage { .. } => Workflow::Triage(&self.triage),
        }
    }

    /// Best first.
    pub fn suspects(&self) -> &[Suspect] {
        self.localization.as_ref().map_or(&self.triage.suspects, |ranked| &ranked.suspects)
    }

    /// Who approved or rejected it.
    pub fn decided_by(&self) -> Option<&Actor> {
        self.decided.as_ref().map(|decided| &decided.by).or(self.triage.decided_by.as_ref())
    }

    /// It concerns a security report: nothing that it found may reach GitHub, or anyone without write access.
    pub fn is_confidential(&self) -> bool {
        self.triage.is_confidential()
    }

    /// Whether runs of its kind can be retried, whatever its status.
    pub fn check_retryable(&self) -> Result<(), Diagnostic> {
        match self.workflow() {
            Workflow::Repair | Workflow::Drafting => Ok(()),
            Workflow::Triage(_) => {
                Err(Diagnostic::new(Code::InvalidInput, "A triage is not retried.", "Start a new triage of the issue."))
            }
        }
    }

    pub fn supply_warnings(&self) -> impl Iterator<Item = Warning> {
        let drafted = self.drafting.proposed().filter(|_| self.is_drafting()).into_iter().flat_map(|it| &it.warnings);
        let found = self.request.supplies.iter().flat_map(|supply| &supply.warnings).chain(drafted).cloned();
        found.chain(self.failing_supplied_test())
    }

    /// It fails on both sides, so the suite's comparison lets it pass, but it is this change that brings it.
    fn failing_supplied_test(&self) -> Option<Warning> {
        let still_failing = &self.passing_attempt()?.comparison.as_ref()?.still_failing;
        let id = still_failing.iter().find(|id| self.request.supplies.iter().any(|supply| supply.brings(id)))?;
        let message = format!("`{id}` came with the supplied tests, and does not pass with the patch.");
        Some(Warning { kind: "supplied_test_fails".to_owned(), message, place: None })
    }

    /// The commit that Grappy published, for as long as its pull request is open.
    pub fn open_commit(&self) -> Option<&ObjectId> {
        self.pull_request.as_ref().filter(|_| self.pull_end.is_none()).map(|pull| &pull.branch.commit)
    }

    /// The events that bring the log up to what GitHub shows: none, if it says that already.
    pub fn pull_news(&self, ci: Option<Ci>, end: Option<PullEnd>) -> Vec<Event> {
        if !self.awaits_pull_news() {
            return Vec::new();
        }
        let ci = ci.filter(|ci| self.ci.last() != Some(ci)).map(Event::CiFinished);
        let end = (end != self.pull_end).then_some(end).map(|end| match end {
            Some(PullEnd::Merged(merge)) => Event::PrMerged(merge),
            Some(PullEnd::Closed) => Event::PrClosed {},
            None => Event::PrReopened {},
        });
        ci.into_iter().chain(end).collect()
    }

    /// Nothing follows a merge. A closed pull request may be opened again.
    pub fn awaits_pull_news(&self) -> bool {
        self.status == Status::PrOpened && !matches!(self.pull_end, Some(PullEnd::Merged(_)))
    }

    /// Those that proposed this change, in whatever layout.
    pub fn attempts_with(&self, patch: &Proposal) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|it| it.proposal.as_ref().is_some_and(|own| it.score().holds_for(own, patch)))
    }

    /// One that was tried, and so tells how this change would fare. A repeat of an attempt was not.
    pub fn sample_with(&self, patch: &Proposal) -> Option<&PatchSample> {
        let is_no_attempt =
            |sample: &&PatchSample| sample.proposal.iter().all(|own| self.attempts_with(own).count() == 0);
        self.turns.samples.iter().filter(is_no_attempt).find(|sample| sample.makes(patch))
    }

    /// The first attempt that made the same change as this later one.
    pub fn original_of(&self, attempt: &Attempt) -> Option<&Attempt> {
        self.attempts_with(attempt.proposal.as_ref()?).next().filter(|first| first.number < attempt.number)
    }

    /// Of the refused patches that the tests were run on, the nearest to passing. Of equals, the latest.
    pub fn closest_attempt(&self) -> Option<(&Attempt, &Proposal)> {
        (self.attempts.iter())
            .filter(|attempt| attempt.refusal.is_some() && attempt.score() != PatchScore::Unfit)
            .filter_map(|attempt| Some((attempt, attempt.proposal.as_ref()?)))
            .max_by_key(|(attempt, patch)| (attempt.score().merit(), Reverse(patch.warnings.len())))
    }

    /// Whether its patch is the search's, which suits the tests and may still be wrong.
    pub fn is_guess(&self) -> bool {
        self.latest_proposal().is_some_and(|patch| matches!(patch.proposer, Proposer::Search { .. }))
    }

    /// Whether it ended for want of a model, a machine or the day's money, which is no verdict on the bug.
    pub fn was_cut_short(&self) -> bool {
        let had_no_reply = self.calls.last().is_some_and(|call| matches!(call.end, Some(CallEnd::Failed { .. })));
        self.cause().is_some_and(|ending| {
            had_no_reply || !self.infrastructure_failures.is_empty() || ending.code == Code::DailyCap
        })
    }

    pub fn milestone(&self) -> Milestone {
        match self.status {
            Status::Queued => Milestone::Queued,
            status if status.is_working() && !self.waited.is_zero() => Milestone::WaitingForAModel,
            status if status.is_working() && self.red.is_none() => Milestone::SeekingRed,
            status if status.is_working() => Milestone::SeekingPatch,
            Status::NeedsApproval | Status::Approved => Milestone::AwaitingApproval,
            Status::PrOpened if self.pull_end.is_none() => {
                let turns = self.ci.chunk_by(|one, next| one.verdict() == next.verdict()).count();
                Milestone::Open { ci_turns: turns.min(CI_TURNS_SHOWN) }
            }
            _ => Milestone::Over { merged: matches!(self.pull_end, Some(PullEnd::Merged(_))) },
        }
    }

    pub fn is_triage(&self) -> bool {
        matches!(self.request.kind, RunKind::Triage { .. })
    }
}

/// For the few places that do something quite different for each: match on it once, at the top.
#[derive(Clone, Copy, Debug)]
pub enum Workflow<'a> {
    /// `fix`, `repro` and `verify`.
    Repair,
    /// A `fix` whose test is not approved yet.
    Drafting,
    Triage(&'a TriageState),
}

#[derive(Clone, Debug, Default)]
pub struct ModelTurns {
    /// What the failing test's functions were given, held and returned, as JSON.
    pub values: Option<Digest>,
    pub look_ups: Vec<LookUp>,
    /// The plan that was asked for by itself, and did not come with a patch.
    pub separate_plan: Option<Planning>,
    /// What was wrong with the planner's first reply.
    pub plan_fault: Option<String>,
    pub samples: Vec<PatchSample>,
    pub gave_up: Option<GaveUp>,
    /// How many replies the plan, attempt or review in hand has used up. It tells one call of a role from the next.
    pub turn: u32,
}

impl ModelTurns {
    pub fn samples_of(&self, attempt: u32) -> Vec<&PatchSample> {
        self.samples.iter().filter(|sample| sample.attempt == attempt).collect()
    }
}

/// However many attempts a run makes, it passes only a few of these.
#[derive(Debug, PartialEq, Eq)]
pub enum Milestone {
    Queued,
    SeekingRed,
    SeekingPatch,
    WaitingForAModel,
    /// An approval is shown together with the pull request that follows it.
    AwaitingApproval,
    Open {
        ci_turns: usize,
    },
    Over {
        merged: bool,
    },
}

#[cfg(test)]
mod tests {
    use crate::run::sample::{Sample, object, request};
    use crate::run::*;

    fn sampled(tree: char, standing: PatchScore, warnings: u32, lines: u32) -> PatchSample {
        let proposal =
            Proposal { tree: object(tree), ..Sample::awaiting_approval().run().latest_proposal().cloned().unwrap() };
        PatchSample {
            attempt: 1,
            proposal: Some(proposal),
            standing,
            refusal: None,
            warnings,
            side_effects: None,
            lines,
        }
    }

    fn best(samples: &[PatchSample]) -> char {
        let best = PatchSample::best(&samples.iter().collect::<Vec<_>>()).unwrap();
        best.proposal.as_ref().unwrap().tree.as_str().chars().next().unwrap()
    }

    #[test]
    fn another_layout_is_a_repeat_unless_it_was_a_check_that_failed() {
        let shaped = |tree, standing| {
            let mut sample = sampled(tree, standing, 0, 2);
            sample.proposal.iter_mut().for_each(|patch| patch.shape = Some(Digest::of("the same")));
            sample
        };
        let rewrapped = shaped('2', PatchScore::Unfit).proposal.unwrap();
        assert!(shaped('1', PatchScore::LosesTests { lost: 1 }).makes(&rewrapped));
        assert!(!shaped('1', PatchScore::FailsChecks).makes(&rewrapped));
        assert!(shaped('2', PatchScore::FailsChecks).makes(&rewrapped));
    }

    #[test]
    fn a_repeated_sample_does_not_condemn_the_layout_that_would_pass_a_check() {
        let [refused, fixed] = ['1', '2'].map(|tree| {
            let mut sample = sampled(tree, PatchScore::Unfit, 0, 2);
            sample.proposal.iter_mut().for_each(|patch| patch.shape = Some(Digest::of("the same")));
            sample
        });
        let started = || Sample::new(request()).localized().planned().then(Event::AttemptStarted { number: 1 });
        let (repeat, fixed) = (Event::SampleDrawn(refused.clone()), fixed.proposal.unwrap());
        assert!(started().then(repeat.clone()).run().sample_with(&fixed).is_some());

        let second = (started().then(Event::PatchProposed(refused.proposal.unwrap())))
            .then(Event::RegressionPassed(Comparison::default()))
            .refused("A check fails.")
            .then(Event::AttemptStarted { number: 2 })
            .then(repeat);
        assert!(second.run().attempts_with(&fixed).next().is_none() && second.run().sample_with(&fixed).is_none());
    }

    #[test]
    fn samples_rank_by_tests_then_warnings_then_side_effects_then_agreement_then_size() {
        let passing = |tree, warnings, lines| sampled(tree, PatchScore::Passes, warnings, lines);
        let losing = |tree, lost| sampled(tree, PatchScore::LosesTests { lost }, 0, 2);
        let failing = sampled('1', PatchScore::FailsTargets { passing: 9 }, 0, 2);
        assert_eq!(best(&[failing, losing('2', 5), losing('3', 1)]), '3');
        assert_eq!(best(&[losing('1', 1), passing('2', 3, 90)]), '2');
        assert_eq!(best(&[passing('1', 1, 2), passing('1', 1, 2), passing('2', 0, 90)]), '2');
        assert_eq!(best(&[passing('1', 0, 2), passing('2', 0, 90), passing('2', 0, 90)]), '2');
        let changing = |tree, side_effects| PatchSample { side_effects, ..passing(tree, 0, 2) };
        assert_eq!(best(&[changing('1', Some(90)), changing('1', Some(90)), changing('2', Some(0))]), '2');
        assert_eq!(best(&[changing('1', None), changing('2', Some(90))]), '2');
        assert_eq!(best(&[passing('1', 0, 9), passing('2', 0, 2), passing('3', 0, 5)]), '2');
    }
}
