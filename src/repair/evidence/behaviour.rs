//! What else a patch changes: calls are recorded while the tests run on the base, varied, and run on both trees.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use itertools::Itertools as _;

use crate::engine::{StepError, StepOutput, stored_report};
use crate::environment::SetupError;
use crate::judge;
use crate::python::{self, CallInputs, CallRecording, CallReport, ChangedFiles, Report, function_of, path_of};
use crate::repair::candidate::Candidate;
use crate::repair::reproduce::Unpatched;
use crate::repair::steps::Steps;
use crate::repair::workspace::Workspace;
use crate::run::{Behaviour, Event, Purpose, TestRun};
use crate::runner::{TestInvocation, Tests};

const SEED: u32 = 1;

const MAX_REACHING_TESTS: usize = 40;
const MAX_TEST_FILES: usize = 5;

/// Failing tests that are followed for longer than the others.
const MAX_LONG_RECORDINGS: usize = 3;

/// The tests beside the targets show how else the same code is used.
const MAX_OTHER_TESTS: usize = 15;

/// Of the cap, recording may take one part in this many, and up to one more for tests that are slow to start.
const RECORDING_SHARE: u32 = 6;

/// A patch that has passed, and what its test runs showed.
pub struct Comparer<'a> {
    workspace: &'a Workspace,
    unpatched: &'a Unpatched,
    candidate: &'a Candidate,
    /// Its runs of the targets and of the suite.
    reports: Vec<Report>,
    /// The other tests that it makes pass.
    also_fixed: Vec<String>,
}

/// `proposed` are further calls, by the reviewer.
pub async fn compare(steps: &Steps<'_>, proposed: &[String]) -> Result<Behaviour, StepError> {
    let (attempt, unpatched, mut reports) = (steps.attempt()?, steps.unpatched().await?, Vec::new());
    for test_run in attempt.test_runs.iter().filter(|run| shows_coverage(run)) {
        reports.push(stored_report(&steps.engine.store, test_run).await?);
    }
    let also_fixed = attempt.comparison.iter().flat_map(|suite| suite.fixed.clone()).collect();
    let (workspace, candidate) = (steps.workspace, steps.candidate(&unpatched).await?);
    let comparer = Comparer { workspace, unpatched: &unpatched, candidate: &candidate, reports, also_fixed };
    Ok(comparer.compare(proposed, &[]).await?.0)
}

fn shows_coverage(run: &TestRun) -> bool {
    matches!(run.purpose, Purpose::Green | Purpose::Suite)
}

impl<'a> Comparer<'a> {
    /// For a patch whose check is not in the log.
    pub fn after_check(
        workspace: &'a Workspace,
        unpatched: &'a Unpatched,
        candidate: &'a Candidate,
        checked: &StepOutput,
    ) -> Self {
        let (mut reports, mut also_fixed) = (Vec::new(), Vec::new());
        for event in &checked.events {
            match event {
                Event::TestRun(run) if shows_coverage(run) => {
                    let stored = checked.artifacts.iter().find(|artifact| artifact.digest() == run.report);
                    reports.extend(stored.and_then(|artifact| serde_json::from_slice::<Report>(artifact.bytes()).ok()));
                }
                Event::RegressionPassed(suite) => also_fixed.clone_from(&suite.fixed),
                _ => {}
            }
        }
        Self { workspace, unpatched, candidate, reports, also_fixed }
    }

    pub async fn behaviour(&self) -> Result<Behaviour, StepError> {
        Ok(self.compare(&[], &[]).await?.0)
    }

    /// Also runs `scripts` on both trees, and returns what each printed.
    pub async fn compare(
        &self,
        proposed: &[String],
        scripts: &[String],
    ) -> Result<(Behaviour, Vec<[Option<String>; 2]>), StepError> {
        let (cap, started) = (Duration::from_secs(self.workspace.base.caps.behaviour_seconds.into()), Instant::now());
        let found = match self.obstacle(cap) {
            Some(why) => Err(why.to_owned()),
            None => match tokio::time::timeout(cap, self.observe(proposed, scripts, cap)).await {
                Ok(Ok(found)) => found.map_err(str::to_owned),
                Ok(Err(SetupError::Project(cause))) => Err(cause.cause),
                Ok(Err(error)) => return Err(error.into()),
                Err(_) => Err(format!("It took longer than the `behaviour-seconds` cap of {} s.", cap.as_secs())),
            },
        };
        let changed = self.candidate.fix.changes.iter().map(|change| change.path.as_str());
        let unread: Vec<_> = changed.filter(|path| !path.ends_with(".py") && !is_never_run(path)).collect();
        let (behaviour, printed) = match found {
            Ok(report) => (judge::behaviour_of(&report, &unread, &self.workspace.redactor), report.scripts),
            Err(why) => (Behaviour::not_compared(why), Vec::new()),
        };
        let millis = started.elapsed().as_millis() as u64;
        Ok((Behaviour { proposed: proposed.to_vec(), seed: SEED, millis, ..behaviour }, printed))
    }

    fn obstacle(&self, cap: Duration) -> Option<&'static str> {
        match () {
            () if cap.is_zero() => Some("The `behaviour-seconds` cap is 0."),
            () if !self.workspace.observes().values => {
                Some("Calls are recorded only from Python tests, not a command.")
            }
            () if self.workspace.runner.facts().sandbox.kind == "none" => {
                Some("There is no sandbox, and Grappy makes calls of its own only inside one.")
            }
            () => None,
        }
    }

    /// The inner error says why nothing was compared.
    async fn observe(
        &self,
        proposed: &[String],
        scripts: &[String],
        cap: Duration,
    ) -> Result<Result<CallReport, &'static str>, SetupError> {
        let (workspace, files, started) = (self.workspace, self.changed_files(), Instant::now());
        let recorded = self.record(&files, cap).await?;
        if recorded.calls.is_empty() {
            return Ok(Err("No test could be run without the patch, so there was no call to start from."));
        }
        let criteria = self.unpatched.criteria(workspace);
        let (passing, failing): (Vec<_>, Vec<_>) = recorded.tests.iter().partition(|test| test.outcome.is_pass());
        let failing = failing.into_iter().map(|test| test.id.as_str());
        let inputs = CallInputs {
            files: &files,
            recordings: &recorded.calls,
            fixed: failing.filter(|id| criteria.requires(id) || self.also_fixed.iter().any(|it| it == id)).collect(),
            passing: passing.into_iter().map(|test| test.id.as_str()).collect(),
            proposed,
            scripts,
            seed: SEED,
        };
        let (mut base, mut tree) = (workspace.base.tree.clone(), self.candidate.tree.clone());
        if !proposed.is_empty() {
            (base, tree) =
                tokio::try_join!(workspace.without_secret_files(&base), workspace.without_secret_files(&tree))?;
        }
        let time = cap.saturating_sub(started.elapsed());
        let patched = TestInvocation { time, tree: &tree, ..self.candidate.invocation(workspace, Tests::Targets) };
        let report = workspace.runner.compare_calls(&base, &patched, &inputs).await?;
        Ok(report.ok_or("The process that runs the calls ended early."))
    }

    async fn record(&self, files: &ChangedFiles, cap: Duration) -> Result<Report, SetupError> {
        let (base, tests) = (&self.workspace.base, self.tests_to_record());
        let boundary = base.boundary(&self.unpatched.reports());
        let is_test = |path: &&str| path.ends_with(".py") && !files.contains_key(*path) && boundary.is_oracle(path);
        let test_files = base.listing.keys().map(|it| &**it).filter(is_test).collect();
        let failing = self.unpatched.red.failing.iter().take(MAX_LONG_RECORDINGS).map(|test| &*test.id).collect();
        let recording = CallRecording { files, test_files, failing };
        let plain = self.workspace.on_base(Tests::Only(&tests));
        let invocation = TestInvocation {
            record_calls: Some(&recording),
            first: &tests,
            hung: &self.unpatched.hung,
            time: cap / RECORDING_SHARE + Duration::from_millis(self.unpatched.millis).min(cap / RECORDING_SHARE),
            time_per_test: plain.time_per_test.min(cap / 3),
            ..plain
        };
        Ok(self.workspace.run(&invocation).await?.report)
    }

    /// The failing tests, then those that run the changed code, then their neighbours. Of the cases of one function, a
    /// second comes only after every function's first.
    fn tests_to_record(&self) -> Vec<String> {
        let failing = self.unpatched.red.failing.iter().map(|test| test.id.as_str());
        let failing = failing.map(|id| if self.unpatched.red.unstable_ids { function_of(id) } else { id });
        let failing: Vec<&str> = failing.take(MAX_OTHER_TESTS).collect();
        let own_files: BTreeSet<&str> = failing.iter().map(|id| path_of(id)).collect();

        let passing = self.reports.iter().flat_map(|report| &report.tests).filter(|test| test.outcome.is_pass());
        let (mut reaching, mut others): (Vec<_>, Vec<_>) = passing.partition(|test| test.coverage.is_some());
        reaching.sort_by_key(|test| !own_files.contains(test.path()));
        let files: BTreeSet<&str> = reaching.iter().map(|test| test.path()).unique().take(MAX_TEST_FILES).collect();
        reaching.retain(|test| files.contains(test.path()));
        others.retain(|test| own_files.contains(test.path()));

        let reaching = spread(reaching.iter().map(|test| test.id.as_str()), MAX_REACHING_TESTS);
        let room = MAX_OTHER_TESTS + (MAX_REACHING_TESTS - reaching.len()) / 2;
        let others = spread(others.iter().map(|test| test.id.as_str()), room);
        failing.into_iter().chain(reaching).chain(others).unique().map(str::to_owned).collect()
    }

    fn changed_files(&self) -> ChangedFiles {
        let changes = self.candidate.fix.changes.iter().filter(|change| change.path.ends_with(".py"));
        let text = |bytes| python::decode(bytes).into_owned();
        changes.map(|change| (change.path.clone(), [text(change.old_bytes()), text(change.new_bytes())])).collect()
    }
}

fn spread<'a>(ids: impl Iterator<Item = &'a str>, most: usize) -> Vec<&'a str> {
    let ids: Vec<&str> = ids.unique().collect();
    let cases = ids.chunk_by(|one, next| function_of(one) == function_of(next)).flat_map(|it| it.iter().enumerate());
    cases.sorted_by_key(|(case, _)| *case).map(|(_, id)| *id).take(most).collect()
}

fn is_never_run(path: &str) -> bool {
    [".md", ".rst", ".pyi"].iter().any(|ending| path.ends_with(ending))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_cases_of_one_test_do_not_crowd_out_other_tests() {
        let ids = ["t.py::a[1]", "t.py::a[2]", "t.py::a[3]", "t.py::b", "t.py::c[1]", "t.py::b"];
        assert_eq!(super::spread(ids.into_iter(), 4), ["t.py::a[1]", "t.py::b", "t.py::c[1]", "t.py::a[2]"]);
    }
}
