//! The suite on both trees, a second look at every test that seems lost, and a search for tests that are now flaky.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use futures_util::{FutureExt as _, StreamExt as _, TryStreamExt as _, stream};
use itertools::Itertools as _;

use super::candidate::Candidate;
use super::reproduce::Unpatched;
use super::workspace::{Workspace, parallelism, tests_that_fit};
use crate::engine::{StepError, StepOutput};
use crate::judge::{FlakinessRisk, RegressionCheck, RunPair};
use crate::python::{Coverage, Report, function_of, path_of};
use crate::run::{Comparison, Diagnostic, Outcome, Purpose, Warning};
use crate::runner::{RunOutput, TestInvocation, Tests};

/// With the suite's own seed, a test that needs a set of two in one order is missed once in 128.
const OTHER_HASH_SEEDS: [u32; 6] = [3, 4, 6, 7, 8, 9];
const MAX_TIME_PER_SEED: Duration = Duration::from_secs(15);

/// A suite that takes no longer runs whole under one more seed, since a trace misses shared fixtures, and under every
/// seed if it starts processes, which a trace misses too.
const SHORT_SUITE: Duration = Duration::from_secs(5);

/// Coverage only informs, so it gets no more. The tests nearest to the change go first.
const MAX_TRACING_TIME: Duration = Duration::from_secs(60);

const MAX_RERUNS_ALONE: u32 = 16;

/// Slow tests get this many, whatever the time.
const MIN_RERUNS_ALONE: u32 = 3;

/// When more seem lost, the suite is the cheaper way to look again.
const MAX_TESTS_ALONE: usize = 200;

/// The suite, untraced, without the patch and with it.
pub struct SuitePair<'a> {
    pub before: Cow<'a, Report>,
    pub after: RunOutput,
    /// The files that ran, most related first, when the suite did not fit its time. Otherwise none.
    files: Vec<String>,
    /// A short suite under the first of the other seeds.
    reseeded: Option<RunOutput>,
}

impl SuitePair<'_> {
    fn is_short(&self) -> bool {
        self.after.elapsed <= SHORT_SUITE && !self.after.report.out_of_time
    }
}

/// The runs of the suite that judge one patch.
#[derive(Clone, Copy)]
pub struct SuiteRuns<'a> {
    pub workspace: &'a Workspace,
    pub unpatched: &'a Unpatched,
    pub candidate: &'a Candidate,
}

impl<'a> SuiteRuns<'a> {
    pub async fn run(self, output: &mut StepOutput) -> Result<SuitePair<'a>, StepError> {
        let Self { workspace, unpatched, candidate } = self;
        // Any file that the targets do not import may be another test's data.
        let watch_reads = candidate.fix.changes.iter().any(|change| !unpatched.report.loaded.contains(&change.path));
        let patched = TestInvocation { watch_reads, ..candidate.invocation(workspace, Tests::Suite) };
        let on_base = TestInvocation { watch_reads, ..unpatched.baseline_invocation(workspace) };
        let is_whole = |report: &Report| !report.out_of_time && report.left_out.is_empty();
        let mut before = unpatched.baseline.as_ref().map(Cow::Borrowed);
        if before.as_deref().map_or(workspace.suite_may_fit(patched.time), is_whole) {
            let baseline = async {
                match before.take() {
                    Some(known) => Ok(known),
                    None => workspace.run(&on_base).await.map(|baseline| {
                        output.add_test_run(Purpose::Baseline, &on_base, &baseline);
                        Cow::Owned(baseline.report)
                    }),
                }
            };
            let (baseline, after) = tokio::try_join!(baseline, workspace.run(&patched))?;
            if !after.report.out_of_time {
                return Ok(SuitePair { before: baseline, after, files: Vec::new(), reseeded: None });
            }
            before = Some(baseline);
        }
        let fitted = before.as_deref().filter(|it| it.out_of_time).map(|it| it.tests.len() as u64);
        let mut max_tests = fitted.unwrap_or(tests_that_fit(patched.time));
        loop {
            let (files, mut left_out) = self.most_related_files(before.as_deref(), max_tests);
            // Only a run can count a test's parameters.
            for (path, tests) in before.iter().flat_map(|it| &it.chosen).map(|id| path_of(id)).counts() {
                left_out.get_mut(path).into_iter().for_each(|count| *count = tests as u32);
            }
            let [on_base, patched] =
                [on_base, patched].map(|it| TestInvocation { tests: Tests::Only(&files), first: &files, ..it });
            let (mut baseline, mut after) = tokio::try_join!(workspace.run(&on_base), workspace.run(&patched))?;
            // Loading them took all the time.
            if max_tests > 0 && [&baseline.report, &after.report].iter().any(|it| it.out_of_time && it.tests.is_empty())
            {
                max_tests = 0;
                continue;
            }
            (baseline.report.left_out, after.report.left_out) = (left_out.clone(), left_out);
            output.add_test_run(Purpose::Baseline, &on_base, &baseline);
            return Ok(SuitePair { before: Cow::Owned(baseline.report), after, files, reseeded: None });
        }
    }

    /// What `suites` ran on the patch.
    fn invocation<'s>(self, files: &'s [String]) -> TestInvocation<'s>
    where
        'a: 's,
    {
        let tests = if files.is_empty() { Tests::Suite } else { Tests::Only(files) };
        TestInvocation { first: files, ..self.candidate.invocation(self.workspace, tests) }
    }

    /// Learns which tests run the lines in `focus`, from a run of its own. A target that the project's options leave out
    /// of the suite is traced apart, and its coverage goes to `targets`.
    pub async fn trace(
        self,
        focus: &Coverage,
        suites: &mut SuitePair<'_>,
        targets: &mut Report,
    ) -> Result<(), StepError> {
        let ((first, _), hung) =
            (self.most_related_files(Some(&suites.before), u64::MAX), hung_in(&suites.after.report));
        let plain = self.invocation(&suites.files);
        let time = plain.time.min(MAX_TRACING_TIME);
        let traced =
            TestInvocation { focus: Some(focus), trace_imports: true, first: &first, hung: &hung, time, ..plain };
        // It needs nothing of the trace, which would leave a core idle.
        let whole = reseeded(TestInvocation { hung: &hung, ..plain }, OTHER_HASH_SEEDS[0]);
        let beside = OptionFuture::from(suites.is_short().then(|| self.workspace.run(&whole)));
        let (report, beside) = tokio::try_join!(self.workspace.trace(&traced), beside.map(Option::transpose))?;
        if targets.chosen.iter().all(|id| report.tests.iter().any(|result| result.id == *id)) {
            targets.add_coverage(report.clone());
        } else {
            let alone = TestInvocation { tests: Tests::Targets, after: &self.workspace.after, ..traced };
            targets.add_coverage(self.workspace.trace(&alone).await?);
        }
        suites.after.report.add_coverage(report);
        suites.reseeded = beside;
        Ok(())
    }

    pub async fn compare(
        self,
        suites: &SuitePair<'_>,
        output: &mut StepOutput,
    ) -> Result<(Comparison, Option<Warning>, Option<Diagnostic>), StepError> {
        let after = &suites.after.report;
        let mut check = RegressionCheck::new(&suites.before, after, self.unpatched.criteria(self.workspace));
        let suite = self.invocation(&suites.files);
        self.settle(&mut check, suite, output).await?;

        let ((reaching, files), hung) = (self.reaching_the_change(suites), hung_in(after));
        let whole = TestInvocation { hung: &hung, ..suite };
        let nearby = match suites.is_short() && after.started_processes {
            true => TestInvocation { first: &reaching, ..whole },
            false => TestInvocation { tests: Tests::Only(&files), first: &reaching, ..whole },
        };
        let done = Vec::from_iter(suites.reseeded.iter().map(|run| (reseeded(whole, OTHER_HASH_SEEDS[0]), run)));
        let (count, max_time) = match FlakinessRisk::of(&self.candidate.fix) {
            FlakinessRisk::Negligible => (1, MAX_TIME_PER_SEED),
            // Once they have started, all the seeds together take about as long as the suite did.
            FlakinessRisk::Indirect => {
                let start = Duration::from_millis(self.unpatched.millis);
                (OTHER_HASH_SEEDS.len(), start + suites.after.elapsed / OTHER_HASH_SEEDS.len() as u32)
            }
            FlakinessRisk::Direct => (OTHER_HASH_SEEDS.len(), MAX_TIME_PER_SEED),
        };
        let seeds = OTHER_HASH_SEEDS[done.len()..count].iter().filter(|_| check.doubted().is_empty());
        let invocations = Vec::from_iter(
            seeds.map(|&seed| reseeded(nearby, seed)).map(|it| TestInvocation { time: it.time.min(max_time), ..it }),
        );
        let runs = Vec::from_iter(invocations.iter().map(|invocation| self.workspace.run(invocation)));
        let runs: Vec<RunOutput> = stream::iter(runs).buffered(parallelism()).try_collect().await?;
        for (invocation, observed) in done.into_iter().chain(invocations.into_iter().zip(&runs)).collect_vec() {
            output.add_test_run(Purpose::Reseeded, &invocation, observed);
            if check.doubted().is_empty() {
                check.add_reseeded(invocation.hash_seed, &observed.report);
                self.settle(&mut check, invocation, output).await?;
            }
        }
        let warning = check.warning();
        let (comparison, refusal) = check.conclude();
        Ok((comparison, warning, refusal))
    }

    /// Runs the doubted tests again on both trees, until each is cleared or one is lost. `origin` raised the doubts.
    async fn settle(
        self,
        check: &mut RegressionCheck<'_>,
        origin: TestInvocation<'_>,
        output: &mut StepOutput,
    ) -> Result<(), StepError> {
        // By function, since an id's parameters may differ from run to run.
        let doubted: BTreeSet<&str> = check.doubted().into_iter().map(function_of).collect();
        let doubted: Vec<String> = doubted.into_iter().map(str::to_owned).collect();
        if (1..=MAX_TESTS_ALONE).contains(&doubted.len()) {
            let alone = TestInvocation {
                hash_seed: origin.hash_seed,
                after: if self.unpatched.red.fails_alone { &[] } else { &self.workspace.after },
                ..self.candidate.invocation(self.workspace, Tests::Only(&doubted))
            };
            let (mut pairs, started) = (Vec::new(), Instant::now());
            for round in 0..MAX_RERUNS_ALONE {
                if !check.needs_more(&pairs) || round >= MIN_RERUNS_ALONE && started.elapsed() > alone.time {
                    break;
                }
                // The base has to be steady under other seeds too.
                pairs.push(self.on_both_trees(alone, alone.hash_seed + 10 * round, output).await?);
            }
            check.ran_alone(&pairs);
        }
        if check.needs_suite() {
            check.ran_in_suite(&self.on_both_trees(origin, origin.hash_seed, output).await?);
        }
        Ok(())
    }

    async fn on_both_trees(
        self,
        on_patch: TestInvocation<'_>,
        base_seed: u32,
        output: &mut StepOutput,
    ) -> Result<RunPair, StepError> {
        let on_base =
            TestInvocation { tree: &self.workspace.base.tree, changed: &[], hash_seed: base_seed, ..on_patch };
        let (base, patched) = tokio::try_join!(self.workspace.run(&on_base), self.workspace.run(&on_patch))?;
        output.add_test_run(Purpose::RecheckBase, &on_base, &base);
        output.add_test_run(Purpose::RecheckPatched, &on_patch, &patched);
        Ok(RunPair { base: base.report, patched: patched.report })
    }

    /// The targets, the tests that ran a changed function, then the related files; and the files to run for those.
    fn reaching_the_change(self, suites: &SuitePair<'_>) -> (Vec<String>, Vec<String>) {
        let after = &suites.after.report;
        let reaching = after.tests.iter().filter(|result| result.coverage.is_some()).map(|result| result.id.clone());
        let mut order: Vec<String> = self.workspace.targets.iter().cloned().chain(reaching).collect();
        let runs_at_import = self
            .candidate
            .new_statements()
            .any(|(path, _, lines)| after.at_import.get(path).is_some_and(|ran| ran.range(lines).next().is_some()));
        if runs_at_import {
            order.extend(self.most_related_files(Some(&suites.before), tests_that_fit(MAX_TIME_PER_SEED)).0);
        }
        let with_tests: BTreeSet<&str> = after.tests.iter().map(|result| result.path()).collect();
        let is_runnable =
            |path: &&str| with_tests.contains(path) || self.workspace.targets.iter().any(|it| path_of(it) == *path);
        let files: BTreeSet<&str> = order.iter().map(|id| path_of(id)).filter(is_runnable).collect();
        let files = files.into_iter().map(str::to_owned).collect();
        (order, files)
    }

    /// The targets' files, those whose tests ran a changed file, then those that import one; and the files left out.
    fn most_related_files(self, baseline: Option<&Report>, max_tests: u64) -> (Vec<String>, BTreeMap<String, u32>) {
        let changed: Vec<&str> = self.candidate.fix.changes.iter().map(|change| change.path.as_str()).collect();
        let ran_changed = |coverage: &Coverage| changed.iter().any(|path| coverage.contains_key(*path));
        let covering = baseline
            .into_iter()
            .flat_map(|it| it.tests.iter().filter(|test| it.coverage_of(test).is_some_and(ran_changed)));
        self.workspace.test_files_near(covering.map(|test| test.path().to_owned()).collect(), &changed, max_tests)
    }
}

fn reseeded(invocation: TestInvocation, hash_seed: u32) -> TestInvocation {
    let time = (invocation.time / OTHER_HASH_SEEDS.len() as u32).min(MAX_TIME_PER_SEED);
    TestInvocation { hash_seed, time, ..invocation }
}

fn hung_in(report: &Report) -> Vec<String> {
    report.tests.iter().filter(|result| result.outcome == Outcome::TimedOut).map(|result| result.id.clone()).collect()
}
