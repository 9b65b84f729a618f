//! The proposer that needs no model: small edits on the suspect lines, likeliest first. Its patch is a guess.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use itertools::Itertools as _;
use rayon::prelude::*;
use tokio::sync::OnceCell;

use super::check::check;
use super::evidence::Comparer;
use super::localize::trace_nearby_tests;
use super::reproduce::Unpatched;
use super::tools;
use super::workspace::{Workspace, parallelism};
use crate::engine::{BaseTree, StepError, StepOutput};
use crate::patch::{self, FileChange, Patch};
use crate::python::{self, Coverage, Failure, Mutation, Report, TestResult};
use crate::run::{Code, Diagnostic, Event, EvidenceEvent, File, Plan, Planning, Proposer, Run, SearchStats, Suspect};
use crate::runner::{Screened, Screening, TestInvocation, Tests};

/// Most slips are fixed by one of the first few edits, and should not wait for the rest.
const FIRST_BATCH: usize = 30;
const BATCH: usize = 400;

/// Each costs a run of the suite.
const MAX_JUDGED: u32 = 8;

/// After a patch that passes but has side effects, this many more are judged for one that has none.
const MAX_ALTERNATIVES: u32 = 2;

/// Dearer edits add or remove logic, and often only suit the test. A model does that better.
const MAX_COST_BEFORE_A_MODEL: u8 = 3;

/// Of the repair's time, the share that the search may use before a model, and with none.
const TIME_BEFORE_A_MODEL: f64 = 0.05;
const TIME_ALONE: f64 = 0.8;

const MAX_SUSPECTS: usize = 10;
const MAX_LINES_OF_A_SUSPECT: usize = 60;

/// An edit that needs the project imported afresh takes about this many times as long to try, so only one in as
/// many may.
const COST_OF_AN_IMPORT: usize = 20;

/// Fewer do not repay the start of another sandbox.
const MIN_SHARE: usize = 50;

/// What the built-in search is about to do.
pub fn plan_without_model(suspects: &[Suspect]) -> Planning {
    let cause = match suspects.first() {
        Some(top) => format!("The most likely place is {} in {}. {}", top.symbol, top.path, top.reason),
        None => "No source code is suspect.".to_owned(),
    };
    let steps = [
        "Try small edits on the suspect lines, simplest first.".to_owned(),
        "Keep the first that passes the target, loses no other test and breaks no call that worked.".to_owned(),
    ];
    let plan = Plan {
        cause,
        steps: steps.into(),
        acceptance: "The target passes, and so does every test that passed before.".to_owned(),
    };
    Planning { model: None, plan: Some(plan), note: Some("No model is configured.".to_owned()) }
}

/// With a model waiting, only a patch with no warning is kept, and finding none is no attempt.
pub async fn before_a_model(workspace: &Workspace, unpatched: &Unpatched, run: &Run) -> Result<StepOutput, StepError> {
    let mut search = Search::new(workspace, unpatched, run.repair_time_left().mul_f64(TIME_BEFORE_A_MODEL));
    let found = search.run(run, run.caps().search_first, MAX_COST_BEFORE_A_MODEL).await?;
    let mut output = StepOutput::of(Event::SearchEnded(search.searched));
    if let Some(found) = found {
        let note = Some("The built-in search found a patch before a model was asked for a plan.".to_owned());
        output.events.push(Event::PlanDrafted(Planning { note, ..plan_without_model(run.suspects()) }));
        output.events.push(Event::AttemptStarted { number: 1 });
        output.extend(found);
    }
    Ok(output)
}

/// The whole search is one attempt. It settles for a patch with warnings if it finds no other.
pub async fn alone(workspace: &Workspace, unpatched: &Unpatched, run: &Run) -> Result<StepOutput, StepError> {
    let mut search = Search::new(workspace, unpatched, run.repair_time_left().mul_f64(TIME_ALONE));
    let found = search.run(run, run.caps().search_edits, u8::MAX).await?;
    let mut output = StepOutput::of(Event::SearchEnded(search.searched));
    output.extend(match found.or(search.warned.take()) {
        Some(found) => found,
        None => search.nearest_miss().await?,
    });
    Ok(output)
}

struct Search<'a> {
    prefilter: Prefilter<'a>,
    searched: SearchStats,
    judged: u32,
    /// The first patch that passed with warnings.
    warned: Option<StepOutput>,
    /// The first that passed, but changes other calls in other ways than the target's, and when it was judged.
    with_side_effects: Option<(StepOutput, u32)>,
    /// The first that passed and was withheld, with the reason.
    withheld: Option<(StepOutput, Diagnostic)>,
    /// The first that made the targets pass and hung no test, which would keep the judge for minutes.
    closest: Option<SearchEdit>,
}

impl<'a> Search<'a> {
    fn new(workspace: &'a Workspace, unpatched: &'a Unpatched, time: Duration) -> Self {
        const AS_GOOD_AS_NO_LIMIT: Duration = Duration::from_secs(86_400);
        let deadline = Instant::now() + time.min(AS_GOOD_AS_NO_LIMIT);
        Self {
            prefilter: Prefilter { workspace, unpatched, deadline, traced: OnceCell::new(), lost: BTreeSet::new() },
            searched: SearchStats::default(),
            judged: 0,
            warned: None,
            with_side_effects: None,
            withheld: None,
            closest: None,
        }
    }

    /// The first patch that passes everything and draws no warning, with its evidence. One with side effects gives way
    /// to a later one of its batch that has none.
    async fn run(&mut self, run: &Run, max_edits: u32, max_cost: u8) -> Result<Option<StepOutput>, StepError> {
        let (base, red) = (&self.prefilter.workspace.base, &self.prefilter.unpatched.report);
        let edits =
            tokio::task::block_in_place(|| ranked_edits(base, red, run.suspects(), max_edits as usize, max_cost));
        let (first, rest) = edits.split_at(edits.len().min(FIRST_BATCH));
        for batch in std::iter::once(first).chain(rest.chunks(BATCH)) {
            if self.is_spent() {
                break;
            }
            let mut candidates = Vec::new();
            for (edit, verdict) in batch.iter().zip(self.prefilter.on_targets(batch).await?) {
                self.searched.tried += u32::from(verdict.is_some());
                candidates.extend((verdict == Some(true)).then_some(edit));
            }
            self.searched.passed_targets += candidates.len() as u32;
            let found = self.first_to_pass(&candidates).await?;
            if let Some(found) = found.or(self.with_side_effects.take().map(|(output, _)| output)) {
                return Ok(Some(found));
            }
        }
        self.searched.untried = edits.len() as u32 - self.searched.tried;
        self.searched.out_of_time = self.searched.untried > 0 && Instant::now() >= self.prefilter.deadline;
        Ok(None)
    }

    fn is_spent(&self) -> bool {
        let has_looked_enough =
            self.with_side_effects.as_ref().is_some_and(|(_, at)| self.judged >= at + MAX_ALTERNATIVES);
        has_looked_enough || self.judged >= MAX_JUDGED || Instant::now() >= self.prefilter.deadline
    }

    async fn first_to_pass(&mut self, mut candidates: &[&SearchEdit]) -> Result<Option<StepOutput>, StepError> {
        while !candidates.is_empty() && !self.is_spent() {
            let verdicts = self.prefilter.on_related_tests(candidates).await?;
            let breaking = verdicts.iter().take_while(|verdict| **verdict != Screened::Passed).count();
            if let Some(at) = verdicts[..breaking].iter().position(|verdict| *verdict == Screened::Failed) {
                self.closest.get_or_insert_with(|| candidates[at].clone());
            }
            candidates = &candidates[breaking..];
            // An edit that the prefilter can say nothing of is left to the judge.
            let has_survivor = verdicts.is_empty() || breaking < verdicts.len();
            if !has_survivor || self.is_spent() {
                continue;
            }
            let Some((&edit, others)) = candidates.split_first() else { break };
            candidates = others;
            self.closest.get_or_insert_with(|| edit.clone());
            match self.judge(edit).await? {
                Judged::Clean(output) => return Ok(Some(output)),
                Judged::WithSideEffects(output) => _ = self.with_side_effects.get_or_insert((output, self.judged)),
                Judged::Withheld(output, why) => {
                    self.searched.withheld += 1;
                    self.withheld.get_or_insert((output, why));
                }
                Judged::Warned(output) => {
                    self.searched.warned += 1;
                    self.warned.get_or_insert(output);
                }
                Judged::Refused(..) => {}
            }
        }
        Ok(None)
    }

    async fn judge(&mut self, edit: &SearchEdit) -> Result<Judged, StepError> {
        let Prefilter { workspace, unpatched, .. } = self.prefilter;
        let mut output = StepOutput::default();
        let Some(fix) = edit.applied(&workspace.base) else {
            return Ok(Judged::Refused(
                output,
                Diagnostic::refusal(Code::PatchEncoding, "The file's encoding cannot hold the edit."),
            ));
        };
        self.judged += 1;
        let candidate = tools::formatted(workspace, unpatched, fix).await?;
        let proposer = Proposer::Search { tried: self.searched.tried };
        let proposal = candidate.describe(workspace, unpatched, proposer, &mut output).await?;
        let is_clean = proposal.warnings.is_empty();
        output.events.push(Event::PatchProposed(proposal));
        let checked = check(workspace, unpatched, &candidate).await?;
        for event in &checked.output.events {
            if let Event::RegressionFailed(suite) = event {
                self.prefilter.lost.extend(suite.lost.iter().map(|test| test.id.clone()));
            }
        }
        output.extend(checked.output);
        let green = match checked.verdict {
            Ok((green, _)) => green,
            Err(refusal) => return Ok(Judged::Refused(output, refusal)),
        };
        let behaviour = Comparer::after_check(workspace, unpatched, &candidate, &output).behaviour().await?;
        let output = output.and(Event::Evidence(EvidenceEvent::BehaviourCompared(behaviour.clone())));
        Ok(match behaviour.broken() {
            Some(change) => {
                let cause = "It passes the tests, but breaks a call that worked, so it is withheld.";
                let detail = format!("{}\nbefore: {}\nafter:  {}", change.call, change.before, change.after);
                Judged::Withheld(output, Diagnostic::refusal(Code::BreaksBehaviour, cause).with_detail(detail))
            }
            None if !(is_clean && green.warnings.is_empty() && behaviour.warnings.is_empty()) => Judged::Warned(output),
            None if behaviour.unlike_target > 0 => Judged::WithSideEffects(output),
            None => Judged::Clean(output),
        })
    }

    /// The closest edit is judged on the record, so that the report can show it and why it failed.
    async fn nearest_miss(&mut self) -> Result<StepOutput, StepError> {
        let reason = self.searched.account();
        if let Some((output, why)) = self.withheld.take() {
            return Ok(output.refused(Diagnostic { cause: format!("{reason} The closest: {}", why.cause), ..why }));
        }
        let Some(edit) = self.closest.take() else {
            let why = if self.searched.passed_targets > 0 { " None was seen to pass the other tests." } else { "" };
            return Ok(StepOutput::default().refused(Diagnostic::refusal(Code::SearchFoundNothing, reason + why)));
        };
        Ok(match self.judge(&edit).await? {
            Judged::Clean(output) | Judged::WithSideEffects(output) | Judged::Warned(output) => output,
            Judged::Refused(mut output, closest) | Judged::Withheld(mut output, closest) => {
                output.events.retain(|event| !matches!(event, Event::ReflexionNote(_)));
                output.refused(Diagnostic {
                    cause: format!("{reason} The closest was refused. {}", closest.cause),
                    ..closest
                })
            }
        })
    }
}

enum Judged {
    Clean(StepOutput),
    WithSideEffects(StepOutput),
    Warned(StepOutput),
    Withheld(StepOutput, Diagnostic),
    Refused(StepOutput, Diagnostic),
}

#[derive(Clone)]
struct SearchEdit {
    path: String,
    mutation: Mutation,
    /// It changes what runs as the project is imported.
    at_import: bool,
    /// The lines of its suspect that the targets ran.
    near: BTreeSet<u32>,
    /// Lower is tried sooner.
    score: f64,
}

impl SearchEdit {
    fn applied(&self, base: &BaseTree) -> Option<Patch> {
        let before = base.file(&self.path)?;
        let after = File { mode: before.mode, bytes: patch::splice(&before.bytes, &self.mutation.edit)? };
        Some(Patch { changes: vec![FileChange { path: self.path.clone(), before: Some(before), after: Some(after) }] })
    }
}

/// `red` is the traced run of the targets.
fn ranked_edits(
    base: &BaseTree,
    red: &Report,
    suspects: &[Suspect],
    max_edits: usize,
    max_cost: u8,
) -> Vec<SearchEdit> {
    let of_suspect = |(rank, suspect): (usize, &Suspect)| {
        base.text(&suspect.path).map(|text| edits_of(suspect, rank, &text, red)).unwrap_or_default()
    };
    let mut edits: Vec<SearchEdit> = suspects.par_iter().take(MAX_SUSPECTS).enumerate().flat_map(of_suspect).collect();
    edits.retain(|edit| edit.mutation.cost <= max_cost);
    edits.sort_by(|a, b| a.score.total_cmp(&b.score));
    let (mut seen, mut imports) = (HashSet::new(), 0);
    edits.retain(|SearchEdit { path, mutation: Mutation { edit, .. }, at_import, .. }| {
        let is_new = seen.insert((path.clone(), edit.range.clone(), edit.text.clone()));
        imports += usize::from(is_new && *at_import);
        is_new && !(*at_import && imports > max_edits.div_ceil(COST_OF_AN_IMPORT))
    });
    edits.truncate(max_edits);
    edits
}

fn edits_of(suspect: &Suspect, rank: usize, text: &str, red: &Report) -> Vec<SearchEdit> {
    let Suspect { path, first_line, last_line, .. } = suspect;
    // Python reports one line of a statement that spans several.
    let statements = python::code_lines(text);
    let statement_at = |line: &u32| statements.get(line).cloned().unwrap_or(*line..=*line);
    let ran_in =
        |coverage: &Coverage| -> Vec<u32> { coverage.get(path).into_iter().flatten().flat_map(statement_at).collect() };
    let in_tests: BTreeSet<u32> =
        red.failures().filter_map(|result| red.coverage_of(result)).flat_map(ran_in).collect();
    let at_import = BTreeSet::from_iter(ran_in(&red.at_import));

    // The first line holds the defaults of the parameters.
    let suspected = suspect.lines.iter().take(MAX_LINES_OF_A_SUSPECT).chain([first_line]);
    let by_suspicion: Vec<u32> = suspected.flat_map(statement_at).collect();
    let failure = red.failures().find_map(|result| result.failure.as_deref()).cloned().unwrap_or_default();
    let raised_at = line_that_raised(&failure, path).map(|line| statement_at(&line));
    let near = BTreeSet::from_iter(suspect.lines.iter().copied());

    let edit = |mutation: Mutation| {
        let line = mutation.line;
        let place = by_suspicion.iter().position(|&it| it == line).unwrap_or(by_suspicion.len());
        let has_raised = raised_at.as_ref().is_some_and(|lines| lines.contains(&line));
        let is_in_a_body = (*first_line..=*last_line).contains(&line) && !at_import.contains(&line);
        SearchEdit {
            path: path.clone(),
            at_import: !red.unloaded.is_empty() || !in_tests.contains(&line) && !is_in_a_body,
            near: near.clone(),
            score: score(mutation.cost, rank, place, has_raised),
            mutation,
        }
    };
    python::repairs(text, &by_suspicion.iter().copied().collect(), &failure).into_iter().map(edit).collect()
}

fn line_that_raised(failure: &Failure, path: &str) -> Option<u32> {
    failure.frames.last().filter(|frame| frame.path == path).map(|frame| frame.line)
}

/// A step in cost weighs as much as a suspect twice as far down the list, or a line sixteen times as far down.
fn score(cost: u8, suspect: usize, line: usize, has_raised: bool) -> f64 {
    let doubt = |place: usize| (1.0 + place as f64).log2();
    f64::from(cost) + doubt(suspect) + doubt(line) / 4.0 - f64::from(has_raised)
}

/// The cheap tries that leave few edits to test in full: on the targets, then on the tests that run the same code.
struct Prefilter<'a> {
    workspace: &'a Workspace,
    unpatched: &'a Unpatched,
    deadline: Instant,
    /// In place of the baseline, which ranking leaves only for a short suite.
    traced: OnceCell<Report>,
    /// The tests that a judged edit broke. The trace may not have reached them.
    lost: BTreeSet<String>,
}

impl Prefilter<'_> {
    /// Whether each edit makes the targets pass. `None` for one that was not reached.
    async fn on_targets(&self, edits: &[SearchEdit]) -> Result<Vec<Option<bool>>, StepError> {
        let criteria = self.unpatched.criteria(self.workspace);
        let results = self.unpatched.report.tests.iter().map(|result| result.id.clone());
        let ignored: Vec<String> = results.filter(|id| !criteria.requires(id)).collect();
        let invocation = TestInvocation { hung: &self.unpatched.hung, ..self.invocation(Tests::Targets) };

        let (fresh, loaded): (Vec<usize>, Vec<usize>) = (0..edits.len()).partition(|&at| edits[at].at_import);
        let share = loaded.len().div_ceil(parallelism()).max(MIN_SHARE);
        let shares: Vec<&[usize]> = loaded.chunks(share).chain(fresh.chunks(MIN_SHARE)).collect();
        let screenings = shares.iter().map(|share| {
            let how = Screening {
                invocation,
                ignored: &ignored,
                at_import: edits[share[0]].at_import,
                max_passes: usize::MAX,
            };
            self.screen(how, share.iter().map(|&at| &edits[at]).collect())
        });
        let mut verdicts = vec![None; edits.len()];
        for (share, found) in shares.iter().zip(try_join_all(screenings).await?) {
            share.iter().zip(found).for_each(|(&at, it)| verdicts[at] = Some(it == Screened::Passed));
        }
        Ok(verdicts)
    }

    /// How some of the first edits fare on the related tests. It stops at one that passes.
    async fn on_related_tests(&self, edits: &[&SearchEdit]) -> Result<Vec<Screened>, StepError> {
        let at_import = edits.first().is_some_and(|edit| edit.at_import);
        let edits: Vec<&SearchEdit> = edits.iter().copied().take_while(|edit| edit.at_import == at_import).collect();
        let related = self.related_tests(&edits).await?;
        if related.is_empty() {
            return Ok(Vec::new());
        }
        let invocation = self.invocation(Tests::Only(&related));
        self.screen(Screening { invocation, ignored: &[], at_import, max_passes: 1 }, edits).await
    }

    async fn related_tests(&self, edits: &[&SearchEdit]) -> Result<Vec<String>, StepError> {
        let suite = match &self.unpatched.baseline {
            Some(baseline) => baseline,
            None => self.traced.get_or_try_init(|| trace_nearby_tests(self.workspace, self.unpatched)).await?,
        };
        let places: BTreeSet<_> = edits.iter().map(|edit| (&edit.path, &edit.near)).collect();
        let runs_one = |ran: &Coverage| {
            places.iter().any(|(path, near)| ran.get(*path).is_some_and(|lines| !lines.is_disjoint(near)))
        };
        let is_related =
            |result: &&TestResult| result.outcome.is_pass() && suite.coverage_of(result).is_some_and(runs_one);
        let related = suite.tests.iter().filter(is_related).map(|result| &result.id);
        Ok(self.lost.iter().chain(related).unique().cloned().collect())
    }

    fn invocation<'t>(&'t self, tests: Tests<'t>) -> TestInvocation<'t> {
        TestInvocation {
            time: self.deadline.saturating_duration_since(Instant::now()),
            ..self.workspace.on_base(tests)
        }
    }

    async fn screen(&self, how: Screening<'_>, edits: Vec<&SearchEdit>) -> Result<Vec<Screened>, StepError> {
        let edits: Vec<_> = edits.into_iter().map(|edit| (edit.path.as_str(), &edit.mutation.edit)).collect();
        Ok(self.workspace.runner.screen(how, &edits).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::Outcome;

    #[test]
    fn a_flip_in_a_lesser_suspect_precedes_new_logic_in_the_first_and_imports_are_told_from_bodies() {
        let text = "LIMIT = 3\ndef fits(size=1):\n    return size < LIMIT\n";
        let lines = |lines: &[u32]| Coverage::from([("a.py".to_owned(), lines.iter().copied().collect())]);
        let failed = TestResult { coverage: Some(0), ..TestResult::new("t.py::t", Outcome::Failed) };
        let red = Report {
            tests: vec![failed],
            coverages: vec![lines(&[3])],
            at_import: lines(&[1, 2]),
            ..Report::default()
        };
        let (path, symbol, reason) = ("a.py".into(), "fits".into(), String::new());
        let suspect = Suspect { path, symbol, first_line: 2, last_line: 3, lines: vec![3], reason };

        let (first, third) = (edits_of(&suspect, 0, text, &red), edits_of(&suspect, 2, text, &red));
        let score_of =
            |edits: &[SearchEdit], to: &str| edits.iter().find(|it| it.mutation.to.contains(to)).unwrap().score;
        assert!(score_of(&first, "<=") < score_of(&third, "<="));
        assert!(score_of(&third, "size <= LIMIT") < score_of(&first, "size is None"));
        let kinds = BTreeSet::from_iter(first.iter().map(|edit| (edit.mutation.line, edit.at_import)));
        assert_eq!(kinds, [(1, true), (2, true), (3, false)].into());
    }
}
