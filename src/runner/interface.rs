//! What every test runner is asked, and what it answers.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::checkout::{Checkouts, Shell};
use crate::config::IN_SETTINGS;
use crate::environment::{EnvironmentRequest, Environments, RepoFiles, SetupError};
use crate::python::{CallInputs, CallRecording, CallReport, Coverage, Report, TextEdit, Watch};
use crate::run::{Caps, EnvironmentFacts, ObjectId, Request};
use crate::sandbox::Sandbox;

static NO_LINES: Coverage = Coverage::new();

pub type Running<'a, T> = BoxFuture<'a, Result<T, SetupError>>;

/// Builds a runner's environment. `None` leaves the run to the next runner.
pub type Prepare = for<'a> fn(&'a RunnerInputs<'a>) -> Option<Running<'a, Box<dyn TestRunner>>>;

pub trait TestRunner: Send + Sync {
    /// The steps ask this, and never which runner it is.
    fn observes(&self) -> Observes;

    fn facts(&self) -> &EnvironmentFacts;

    /// Collects the tests and runs them, in a fresh checkout. The report lists both.
    fn run<'a>(&'a self, invocation: &'a TestInvocation<'a>) -> Running<'a, RunOutput>;

    /// For the repository's formatter and checks, in the environment that its tests have.
    fn shell<'a>(&'a self, tree: &'a ObjectId, changed: &'a [String]) -> Running<'a, Shell<'a>>;

    /// Tries many small edits more cheaply than a run for each, and says how far it got. No verdict rests on it.
    fn screen<'a>(&'a self, _how: Screening<'a>, _edits: &'a [(&str, &TextEdit)]) -> Running<'a, Vec<Screened>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// Runs recorded calls, and calls near them, on the base and on the invocation's tree. `None` if that broke down.
    fn compare_calls<'a>(
        &'a self,
        _base: &'a ObjectId,
        _patched: &'a TestInvocation<'a>,
        _inputs: &'a CallInputs<'a>,
    ) -> Running<'a, Option<CallReport>> {
        Box::pin(async { Ok(None) })
    }

    /// The next step for a program that the sandbox lacks, by its name where that is known.
    fn how_to_supply(&self, _program: Option<&str>) -> String {
        format!("Install it under /usr, or name an `image` that has it {IN_SETTINGS}.")
    }
}

/// What a runner's reports can hold.
#[derive(Clone, Copy)]
pub struct Observes {
    /// Each Python test's own outcome. Otherwise there is only an exit code, reported as the one test.
    pub each_test: bool,
    /// The lines that ran.
    pub coverage: bool,
    /// The values of variables, and the calls that tests make.
    pub values: bool,
}

/// All that a runner is made from.
pub struct RunnerInputs<'a> {
    pub request: &'a Request,
    pub files: RepoFiles<'a>,
    pub wanted: EnvironmentRequest<'a>,
    pub environments: &'a Environments,
    pub sandbox: Sandbox,
    pub checkouts: Checkouts,
}

#[derive(Clone, Copy)]
pub enum Tests<'a> {
    /// Watched closely, with xfail marks set aside and failing tests planted.
    Targets,
    /// These ids, as the project would run them.
    Only(&'a [String]),
    /// All that the project runs.
    Suite,
}

/// One run of tests. A runner ignores what asks for more than it [`Observes`].
#[derive(Clone, Copy)]
pub struct TestInvocation<'a> {
    pub tree: &'a ObjectId,
    /// The paths in which the tree differs from the one that the environment was built for.
    pub changed: &'a [String],
    pub targets: &'a [String],
    pub tests: Tests<'a>,
    /// Tests that the targets need, by id, file or `.` for all. Those that usually come before the targets run first,
    /// and are not reported.
    pub after: &'a [String],
    /// Ids and files whose tests run before the others.
    pub first: &'a [String],
    /// Variables to set, beyond those of the repository's settings.
    pub env: &'a [(String, String)],
    pub hash_seed: u32,
    /// Trace the functions that hold these lines; with `None`, all of the project. Tracing slows the code, so no
    /// verdict may rest on such a run.
    pub focus: Option<&'a Coverage>,
    pub trace_imports: bool,
    /// Note who opens which file. It slows a suite by a fifth.
    pub watch_reads: bool,
    /// Record values instead of lines. That runs the project's `__repr__`s, so no verdict may rest on such a run.
    pub watch: Option<&'a Watch>,
    /// Record calls instead of lines. No verdict may rest on such a run either.
    pub record_calls: Option<&'a CallRecording<'a>>,
    /// Tests that have hung on this tree already, and are not waited for again.
    pub hung: &'a [String],
    pub stop_at_failure: bool,
    pub time_per_test: Duration,
    pub time: Duration,
}

pub struct RunOutput {
    pub report: Report,
    pub output: String,
    pub arguments: Vec<String>,
    pub elapsed: Duration,
}

#[derive(Clone, Copy)]
pub struct Screening<'a> {
    /// Of the unedited tree. Its time is for all the edits together.
    pub invocation: TestInvocation<'a>,
    /// Tests whose outcome does not count.
    pub ignored: &'a [String],
    /// Import the project afresh for each edit. Otherwise it is loaded once, and only functions can change.
    pub at_import: bool,
    /// Stop when this many edits have passed.
    pub max_passes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Screened {
    Passed,
    Failed,
    /// It hung or crashed.
    Killed,
}

impl<'a> TestInvocation<'a> {
    /// Untraced, with the first hash seed.
    pub fn new(
        tree: &'a ObjectId,
        changed: &'a [String],
        targets: &'a [String],
        tests: Tests<'a>,
        caps: &Caps,
    ) -> Self {
        // Timers overflow on absurd settings, and a day is as good as no limit.
        let seconds = |cap: u64| Duration::from_secs(cap.clamp(1, 86_400));
        Self {
            tree,
            changed,
            targets,
            tests,
            after: &[],
            first: &[],
            env: &[],
            hash_seed: 1,
            focus: Some(&NO_LINES),
            trace_imports: false,
            watch_reads: false,
            watch: None,
            record_calls: None,
            hung: &[],
            stop_at_failure: false,
            time_per_test: seconds(caps.test_seconds),
            time: seconds(caps.suite_seconds),
        }
    }

    /// Empty for the suite.
    pub(super) fn ids(&self) -> &'a [String] {
        match self.tests {
            Tests::Targets => self.targets,
            Tests::Only(ids) => ids,
            Tests::Suite => &[],
        }
    }
}
