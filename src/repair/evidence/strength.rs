//! How well the tests check a patch: the lines and hunks that they run, the hunks that they need and, in a
//! thorough run, the mutants that they miss. It only reports, and never changes the patch. It gives way to time, and
//! counts what it skipped.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use tokio::sync::OnceCell;

use super::hunks::{CodeHunk, code_hunks, with_file};
use crate::engine::{StepError, stored_report};
use crate::patch::{self, Patch};
use crate::python::{self, Coverage, Report};
use crate::repair::candidate::Candidate;
use crate::repair::reproduce::Unpatched;
use crate::repair::steps::Steps;
use crate::repair::workspace::Workspace;
use crate::run::{File, Mutant, Place, Proposer, Purpose, Strength};
use crate::runner::Tests;

/// Beyond this, a mutation is a rewrite that any test would notice.
const MAX_MUTATION_COST: u8 = 2;

/// Someone waits on `verify`, so it spends on strength only half as long as the suite took.
const MIN_STRENGTH_TIME: Duration = Duration::from_millis(1200);
const MAX_STRENGTH_TIME: Duration = Duration::from_secs(60);

pub async fn measure(steps: &Steps<'_>) -> Result<Strength, StepError> {
    let (attempt, unpatched) = (steps.attempt()?, steps.unpatched().await?);
    let candidate = steps.candidate(&unpatched).await?;
    let (mut reports, mut longest_run) = (Vec::new(), Duration::ZERO);
    for test_run in attempt.test_runs.iter().filter(|run| matches!(run.purpose, Purpose::Green | Purpose::Suite)) {
        reports.push(stored_report(&steps.engine.store, test_run).await?);
        longest_run = longest_run.max(Duration::from_millis(test_run.millis));
    }
    let budget = match steps.proposal()?.proposer {
        _ if steps.run().request.thorough => None,
        Proposer::Supplied => Some((longest_run / 2).clamp(MIN_STRENGTH_TIME, MAX_STRENGTH_TIME)),
        _ => Some(MAX_STRENGTH_TIME),
    };
    let measurement = Measurement {
        workspace: steps.workspace,
        unpatched: &unpatched,
        candidate: &candidate,
        reports: &reports,
        budget,
    };
    measurement.take().await
}

struct Measurement<'a> {
    workspace: &'a Workspace,
    unpatched: &'a Unpatched,
    candidate: &'a Candidate,
    /// The patched runs, traced.
    reports: &'a [Report],
    /// `None` for a thorough run.
    budget: Option<Duration>,
}

enum Variation {
    Without(Place),
    Mutated(Mutant),
}

impl Measurement<'_> {
    async fn take(&self) -> Result<Strength, StepError> {
        let (fix, mut hunks) = (&self.candidate.fix, code_hunks(&self.candidate.fix));
        let mut strength =
            if self.workspace.observes().coverage { coverage(fix, &hunks, self.reports) } else { Strength::default() };
        // With no target, nothing is known to need the patch.
        if self.workspace.targets.is_empty() {
            return Ok(strength);
        }
        let mutants = if self.budget.is_none() { mutants(fix, &hunks) } else { Vec::new() };
        // RED is the run without such a hunk.
        strength
            .hunks_needed
            .extend(hunks.extract_if(.., |hunk| hunk.reverted.changes.is_empty()).map(|hunk| hunk.place));
        (strength.hunks_skipped, strength.mutants_skipped) = (hunks.len() as u32, mutants.len() as u32);
        let reverts = hunks.into_iter().map(|hunk| (hunk.reverted, Variation::Without(hunk.place)));
        let variations: Vec<_> = reverts.chain(mutants).collect();

        let (related, control) = (self.related_tests(), OnceCell::new());
        let results = stream::iter(variations)
            .map(|(patch, variation)| async { (variation, self.is_noticed(patch, &related, &control).await) })
            .buffer_unordered(crate::repair::workspace::parallelism())
            .take_until(tokio::time::sleep(self.budget.unwrap_or(Duration::MAX)));
        for (variation, noticed) in results.collect::<Vec<_>>().await {
            if let Some(noticed) = noticed? {
                count(&mut strength, variation, noticed);
            }
        }
        // A test can need what it runs in a child process, which is not traced.
        strength.hunks_not_run.retain(|place| !strength.hunks_needed.contains(place));
        strength.hunks_needed.sort();
        strength.hunks_not_needed.sort();
        strength.mutants_missed.sort_by(|a, b| (&a.place, &a.from, &a.to).cmp(&(&b.place, &b.from, &b.to)));
        Ok(strength)
    }

    /// The other passing tests that ran a changed function; all of them, if the patch changes what no trace follows.
    fn related_tests(&self) -> Vec<String> {
        let (focus, criteria) = (self.candidate.focus(), self.unpatched.criteria(self.workspace));
        let at_import = |(path, _, statement): (&str, u32, RangeInclusive<u32>)| {
            let mut ran = self.reports.iter().filter_map(|report| report.at_import.get(path));
            ran.any(|ran| ran.range(statement.clone()).next().is_some())
        };
        let reaches_all =
            self.candidate.new_statements().any(at_import) || focus.keys().any(|path| !path.ends_with(".py"));
        let passing = self.reports.iter().flat_map(|report| &report.tests).filter(|result| result.outcome.is_pass());
        let related =
            passing.filter(|result| (reaches_all || result.coverage.is_some()) && !criteria.requires(&result.id));
        related.map(|result| result.id.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// `None` when the related tests cannot say, because run apart from the rest they fail on the patch itself.
    async fn is_noticed(
        &self,
        patch: Patch,
        related: &[String],
        control: &OnceCell<bool>,
    ) -> Result<Option<bool>, StepError> {
        let variant = Candidate::new(self.workspace, self.unpatched, patch).await?;
        if !variant.passes_targets(self.workspace, self.unpatched).await? {
            return Ok(Some(true));
        }
        if related.is_empty() || self.all_pass(&variant, related).await? {
            return Ok(Some(false));
        }
        Ok(control.get_or_try_init(|| self.all_pass(self.candidate, related)).await?.then_some(true))
    }

    async fn all_pass(&self, candidate: &Candidate, ids: &[String]) -> Result<bool, StepError> {
        let invocation = candidate.quick_invocation(self.workspace, self.unpatched, Tests::Only(ids));
        Ok(self.workspace.run(&invocation).await?.report.results().all(|result| result.outcome.is_pass()))
    }
}

/// The patch's Python files, each with its hunks.
fn python_files<'a>(
    fix: &'a Patch,
    hunks: &'a [CodeHunk],
) -> impl Iterator<Item = (&'a str, &'a File, Vec<&'a CodeHunk>)> {
    fix.changes.iter().filter(|change| change.path.ends_with(".py")).filter_map(|change| {
        let own = hunks.iter().filter(|hunk| hunk.place.path == change.path && !hunk.is_rename);
        Some((&*change.path, change.after.as_ref()?, own.collect()))
    })
}

/// A hunk is not run if a test runs none of its lines, and importing its file does not run them all.
fn coverage(fix: &Patch, hunks: &[CodeHunk], reports: &[Report]) -> Strength {
    let mut strength = Strength::default();
    for (path, file, hunks) in python_files(fix, hunks) {
        let text = python::decode(&file.bytes);
        let mut statements = python::code_lines(&text);
        // The test runner's own modules are imported before any trace begins.
        if reports.iter().all(|report| report.loaded.contains(path) && !report.at_import.contains_key(path)) {
            let lines = Vec::from_iter(text.lines());
            statements.retain(|line, _| lines.get(*line as usize - 1).is_some_and(|it| it.starts_with([' ', '\t'])));
        }
        let has = |ran: &Coverage, line: &u32| {
            ran.get(path).is_some_and(|ran| ran.range(statements[line].clone()).next().is_some())
        };
        let in_a_test = |line: &u32| reports.iter().flat_map(|report| &report.coverages).any(|ran| has(ran, line));
        let ran = |line: &u32| in_a_test(line) || reports.iter().any(|report| has(&report.at_import, line));
        for CodeHunk { place, new_lines, .. } in hunks {
            for &line in new_lines.iter().filter(|line| statements.contains_key(line)) {
                let list = if ran(&line) { &mut strength.lines_run } else { &mut strength.lines_not_run };
                list.push(Place { path: path.to_owned(), line });
            }
            // Where lines were only removed, those on either side stand for them.
            let mut lines = if new_lines.is_empty() { [place.line - 1, place.line].into() } else { new_lines.clone() };
            lines.retain(|line| statements.contains_key(line));
            if !lines.iter().any(in_a_test) && !lines.iter().all(ran) {
                strength.hunks_not_run.push(place.clone());
            }
        }
    }
    strength
}

/// Simplest first.
fn mutants(fix: &Patch, hunks: &[CodeHunk]) -> Vec<(Patch, Variation)> {
    let mut mutants = Vec::new();
    for (path, file, hunks) in python_files(fix, hunks) {
        let lines = hunks.iter().flat_map(|hunk| &hunk.new_lines).copied().collect();
        let mutations = python::mutations(&python::decode(&file.bytes), &lines);
        for mutation in mutations.into_iter().filter(|mutation| mutation.cost <= MAX_MUTATION_COST) {
            let Some(bytes) = patch::splice(&file.bytes, &mutation.edit) else { continue };
            let mutated = with_file(fix, path, Some(File { mode: file.mode, bytes }));
            let place = Place { path: path.to_owned(), line: mutation.line };
            mutants.push((mutation.cost, mutated, Mutant { place, from: mutation.from, to: mutation.to }));
        }
    }
    mutants.sort_by_key(|(cost, ..)| *cost);
    mutants.into_iter().map(|(_, patch, mutant)| (patch, Variation::Mutated(mutant))).collect()
}

fn count(strength: &mut Strength, variation: Variation, noticed: bool) {
    match &variation {
        Variation::Without(_) => strength.hunks_skipped -= 1,
        Variation::Mutated(_) => strength.mutants_skipped -= 1,
    }
    match (variation, noticed) {
        (Variation::Without(place), true) => strength.hunks_needed.push(place),
        (Variation::Without(place), false) => strength.hunks_not_needed.push(place),
        (Variation::Mutated(_), true) => strength.mutants_caught += 1,
        (Variation::Mutated(mutant), false) => strength.mutants_missed.push(mutant),
    }
}
