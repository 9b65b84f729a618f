//! What Grappy observed: the frozen oracle, the environment, test runs and what they showed.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Caps, Digest, ObjectId};

/// The tests, as they stood before any patch existed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Oracle {
    pub base_tree: ObjectId,
    /// The base with the supplied tests in it: the tree that RED runs on.
    pub tree: ObjectId,
    /// The targets' files and the configuration above them.
    pub files: BTreeMap<String, Digest>,
    /// The targets as ids, if they were named in another way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// The request's caps, lowered by the repository's settings.
    pub caps: Caps,
    #[serde(default, skip_serializing_if = "super::PullSettings::is_default")]
    pub pull_request: super::PullSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EnvironmentFacts {
    /// Empty for a command that runs no Python.
    pub python: String,
    /// Resolved versions by package name, pytest among them.
    pub packages: BTreeMap<String, String>,
    /// For a command: the compilers and interpreters that it found, such as `node 20.11.0`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub toolchains: Vec<String>,
    /// The directory that tests run in, from the root; empty for the root.
    pub project_dir: String,
    /// False when the project has no build system and runs from its tree.
    pub installed: bool,
    /// Where the dependencies were read from, such as "uv.lock" or "dependency group `tests`".
    pub declared_in: Vec<String>,
    /// How the tests are run, unless that is by plain pytest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// The servers that each test process gets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<String>,
    /// The system's packages for those that the project asks for, and that are not installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_services: Vec<String>,
    #[serde(default, skip_serializing_if = "Adjustments::is_default")]
    pub adjustments: Adjustments,
    pub notes: Vec<String>,
    pub cached: bool,
    pub millis: u64,
    pub sandbox: SandboxFacts,
}

/// The minor version of the oldest Python 3 that Grappy runs.
pub const OLDEST_PYTHON: u32 = 8;

/// What Grappy changed when the environment that it would choose first did not work. A resumed run, and an audit, build
/// the same again from this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Adjustments {
    /// A minor version of Python 3.
    pub newest_python: Option<u32>,
    /// No release after this day was installed.
    pub packages_of: Option<Date>,
    /// Modules or packages that the target lacked, for which the project's own lists are searched.
    pub missing: Vec<String>,
    /// Start the servers of any job of the workflow, or else of the Compose file.
    pub services: bool,
    /// pytest in place of the project's own runner, or the other way round.
    pub other_runner: bool,
}

impl Adjustments {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// The sandbox and the limits that were really in force. An absent limit was not enforced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SandboxFacts {
    /// `namespaces`, `podman`, `docker` or `none`.
    pub kind: String,
    pub image: Option<String>,
    pub memory_bytes: Option<u64>,
    /// Whether the memory limit binds each process, rather than all together. Only older logs have it so.
    pub memory_per_process: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_bytes: Option<u64>,
    pub processes: Option<u64>,
    pub output_bytes: u64,
    /// Whether tests could reach the network.
    pub network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    /// Collection, set-up or tear-down failed.
    Error,
    TimedOut,
    /// The process ended in the middle of the test.
    Crashed,
    Skipped,
    Xfailed,
    Xpassed,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Error | Self::TimedOut | Self::Crashed)
    }

    pub fn is_pass(self) -> bool {
        matches!(self, Self::Passed | Self::Xpassed)
    }

    /// What the test did, to follow its name in a sentence.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Error => "ended in an error",
            Self::TimedOut => "timed out",
            Self::Crashed => "ended the process",
            Self::Skipped => "was skipped",
            Self::Xfailed => "failed as expected",
            Self::Xpassed => "passed unexpectedly",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u32,
    pub failed: u32,
    /// Errors in collection, set-up or tear-down.
    pub errors: u32,
    /// With expected failures.
    pub skipped: u32,
}

impl FromIterator<Outcome> for Counts {
    fn from_iter<I: IntoIterator<Item = Outcome>>(outcomes: I) -> Self {
        let mut counts = Self::default();
        for outcome in outcomes {
            match outcome {
                Outcome::Passed | Outcome::Xpassed => counts.passed += 1,
                Outcome::Failed | Outcome::TimedOut | Outcome::Crashed => counts.failed += 1,
                Outcome::Error => counts.errors += 1,
                Outcome::Skipped | Outcome::Xfailed => counts.skipped += 1,
            }
        }
        counts
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The targets, unpatched.
    Red,
    /// The suite, unpatched.
    Baseline,
    /// The targets, patched.
    Green,
    /// The suite, patched.
    Suite,
    /// Suspected regressions, run again unpatched.
    RecheckBase,
    /// Suspected regressions, run again patched.
    RecheckPatched,
    /// The tests near the change, patched, under another hash seed.
    Reseeded,
}

/// One test process, or one run of a command, which counts as one test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestRun {
    pub purpose: Purpose,
    pub tree: ObjectId,
    /// pytest's or Python's arguments, or the command's line.
    pub arguments: Vec<String>,
    pub hash_seed: u32,
    /// 124 for a timeout.
    pub exit_code: i32,
    pub millis: u64,
    pub counts: Counts,
    /// All that the process printed, up to the sandbox's limit.
    pub output: Digest,
    /// A JSON object from test id to [`Outcome`].
    pub outcomes: Digest,
    /// All that the plugin reported, as JSON.
    pub report: Digest,
}

/// The targets fail, every time, for a reason in the project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Red {
    pub failing: Vec<FailingTest>,
    /// Target ids that already pass, and have to go on passing.
    pub passing: Vec<String>,
    /// The ids differed from run to run, as those that hold the time do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unstable_ids: bool,
    /// The tests, or their files, that run before the targets each time, since they change the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// The targets fail without those too, in another way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails_alone: bool,
    pub runs: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailingTest {
    /// A test's id, or the path of a file that could not be loaded.
    pub id: String,
    pub outcome: Outcome,
    /// One line, such as `AssertionError: assert 499 == 0`.
    pub message: String,
    /// pytest's account of the failure, cut to a few kilobytes.
    pub traceback: String,
    /// It is marked xfail, and was run as an ordinary test.
    pub xfail: bool,
    /// The last line of the test's own file that the failure passed through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
}

/// The search of the branch's history for the commit that brought the failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bisection {
    pub introduced_by: Option<IntroducedBy>,
    /// Why no one commit was found.
    pub note: Option<String>,
    /// Earlier commits that the targets ran on.
    pub tested: u32,
    /// Those on which they neither passed nor failed in the same way.
    pub skipped: u32,
}

/// The targets pass on its first parent, and fail on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IntroducedBy {
    pub commit: ObjectId,
    pub subject: String,
    /// As the subject names it.
    pub pull_request: Option<u64>,
    /// Its changes to the source.
    pub diff: Digest,
    /// The path and the name of each function, or else of each class or module, that it changed.
    pub symbols: Vec<(String, String)>,
}

/// Every target id ran its body and passed, in runs that showed no tampering.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Green {
    pub tests: u32,
    pub runs: u32,
    pub notes: Vec<String>,
    /// What only running the patch could show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// All that was seen is that a command exited with 0. No comparison of suites follows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_exit_code: bool,
}

/// What a patch that passes has to show for it. A command has no suite to compare. With no target, GREEN counts no test.
pub type PassEvidence = (Green, Option<Comparison>);

/// The suite before and after a patch, test by test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub before: Counts,
    pub after: Counts,
    pub lost: Vec<LostTest>,
    /// Tests beyond the targets that the patch also fixes.
    pub fixed: Vec<String>,
    /// Tests and files that fail with and without the patch.
    pub still_failing: Vec<String>,
    /// Tests that changed their outcome on the same tree.
    pub flaky: Vec<String>,
    /// Tests marked xfail that the patch makes pass.
    pub now_xpassing: Vec<String>,
    /// When the suite did not fit its budget: how many tests of each file did not run on the patch.
    pub not_run: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostTest {
    pub id: String,
    /// Absent when the test is no longer there.
    pub now: Option<Outcome>,
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Localization {
    /// Best first.
    pub suspects: Vec<Suspect>,
    /// Text in the issue or near the suspects that seems to address a model.
    pub flagged_text: Vec<Warning>,
    /// For a command: the passages of tests that seem to be the failing ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<Suspect>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub path: String,
    /// The innermost function's dotted name, a class's name for its body, or `<module>`.
    pub symbol: String,
    pub first_line: u32,
    pub last_line: u32,
    /// The lines of it that the targets ran, most suspicious first.
    pub lines: Vec<u32>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub path: String,
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResults {
    pub format: Vec<ToolRun>,
    /// The patch's files that the formatter would change. Grappy's own patches have been through it already.
    pub unformatted: Vec<String>,
    pub checks: Vec<ToolRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolRun {
    /// As the repository's settings give it.
    pub command: String,
    pub exit_code: i32,
    /// It fails without the patch too, and so is not held against it.
    pub failed_before: bool,
    /// The end of what it printed, if it failed.
    pub output: Option<String>,
}

impl ToolRun {
    /// As a shell reports a program that is not there, or may not be run.
    pub fn could_not_start(&self) -> bool {
        matches!(self.exit_code, 126 | 127)
    }
}

/// Something that a person should look at before approving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// A stable name in snake case, such as `always_equal`.
    pub kind: String,
    pub message: String,
    #[serde(flatten)]
    pub place: Option<Place>,
}

impl Warning {
    pub const REVIEWER_CONCERN: &str = "reviewer_concern";
}
