//! Which environment to build first, and which to try next when the targets cannot run in it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::engine::{BaseTree, Engine};
use crate::environment::{EnvironmentRequest, SetupError};
use crate::git::TestCheckouts;
use crate::judge::UnpatchedTree;
use crate::python::{Report, TestResult, UnmetNeed, top_of};
use crate::run::{Adjustments, Code, Diagnostic, EnvironmentFacts, OLDEST_PYTHON, Red, Request};
use crate::runner::{self, Checkouts, RunnerInputs, TestRunner};

/// The packages of a younger commit are hardly other than today's.
const MIN_AGE_TO_DATE: SignedDuration = SignedDuration::from_hours(180 * 24);

/// Before this, few packages had a release for the oldest Python that Grappy runs.
const EARLIEST_PACKAGES: Date = date(2019, 12, 31);

/// Builds the test runner of one base, in any environment.
pub struct RunnerBuilder<'a> {
    pub engine: &'a Engine,
    pub request: &'a Request,
    pub base: &'a BaseTree,
    pub checkouts: &'a Arc<TestCheckouts>,
}

/// What a commit was written for.
#[derive(Default)]
pub struct CommitAge {
    /// Only of a commit that is old, or that is one of a few new ones on top of an old one.
    day: Option<Date>,
    is_old: bool,
    /// The newest minor version of Python 3 that the project names, if it names more than a lower bound.
    named_python: Option<u32>,
    /// The newest that it names in any way.
    any_python: Option<u32>,
}

/// How the targets fared in one environment.
#[derive(Clone, Copy)]
pub struct TargetsOutcome<'a> {
    pub verdict: Result<&'a Red, &'a Diagnostic>,
    pub report: &'a Report,
}

impl RunnerBuilder<'_> {
    pub async fn build(&self, adjustments: &Adjustments) -> Result<Box<dyn TestRunner>, SetupError> {
        let repo_key = self.request.origin.repo_key();
        runner::prepare(&self.inputs(&repo_key, adjustments)).await
    }

    /// Today's Python and packages go first, unless the commit is old and was never tested on that Python.
    pub async fn build_first(&self, age: &CommitAge) -> Result<Box<dyn TestRunner>, SetupError> {
        let (newest, repo_key) = (Adjustments::default(), self.request.origin.repo_key());
        let Some(dated) = age.dated(&newest).filter(|_| self.request.command.is_none()) else {
            return self.build(&newest).await;
        };
        let RunnerInputs { environments, sandbox, wanted, files, .. } = self.inputs(&repo_key, &newest);
        let usual = environments.usual_python(&sandbox, &wanted, files).await;
        let is_outgrown = age.is_old && age.named_python.zip(usual).is_some_and(|(named, usual)| named < usual);
        let [first, second] = if is_outgrown { [&dated, &newest] } else { [&newest, &dated] };
        match self.build(first).await {
            Err(SetupError::Project(cause)) if cause.code != Code::InvalidSettings => match self.build(second).await {
                Err(SetupError::Project(_)) => Err(SetupError::Project(cause)),
                built => built,
            },
            built => built,
        }
    }

    fn inputs<'a>(&'a self, repo_key: &'a str, adjustments: &'a Adjustments) -> RunnerInputs<'a> {
        let Self { engine, request, base, checkouts } = *self;
        let wanted = EnvironmentRequest {
            repo_key,
            tree: &base.tree,
            tree_dir: base.dir(),
            listing: &base.listing,
            settings: &base.settings,
            targets: &request.targets,
            with: &request.with,
            description: checkouts.nearest_tag.as_ref(),
            adjustments,
            shareable: !request.has_untrusted_files(),
            timeout: Duration::from_secs(base.caps.setup_seconds),
        };
        let checkouts = Checkouts {
            repo: checkouts.clone(),
            listing: base.listing.clone(),
            redactor: engine.store.redactor().clone(),
            scratch: engine.scratch.clone(),
        };
        let sandbox =
            base.settings.image.as_ref().map_or_else(|| engine.sandbox.clone(), |it| engine.sandbox.with_image(it));
        RunnerInputs { request, files: base.files(), wanted, environments: &engine.environments, sandbox, checkouts }
    }
}

impl CommitAge {
    pub fn of(dates: &[Timestamp], base: &BaseTree) -> Self {
        let tree = UnpatchedTree { listing: &base.listing, read: base.reader(), python: "", is_oracle: &|_| false };
        Self::at(Timestamp::now(), dates, &Vec::from_iter(tree.python_versions()))
    }

    fn at(now: Timestamp, dates: &[Timestamp], named: &[u32]) -> Self {
        let is_old = |date: &&Timestamp| now.duration_since(**date) > MIN_AGE_TO_DATE;
        Self {
            day: dates.iter().find(is_old).map(|date| date.to_zoned_datetime(TimeZone::UTC).date()),
            is_old: dates.first().filter(is_old).is_some(),
            named_python: named.last().copied().filter(|_| named.len() > 1),
            any_python: named.last().copied(),
        }
    }

    /// With the packages of the commit's day, and a Python that was out by the start of its year.
    fn dated(&self, from: &Adjustments) -> Option<Adjustments> {
        let day = self.day.filter(|_| from.packages_of.is_none())?;
        let of_its_year = u32::try_from(day.year() - 2012).unwrap_or_default();
        let python = self.named_python.map_or(of_its_year, |named| named.min(of_its_year)).max(OLDEST_PYTHON);
        Some(Adjustments { newest_python: Some(python), packages_of: Some(day.max(EARLIEST_PACKAGES)), ..from.clone() })
    }
}

impl TargetsOutcome<'_> {
    /// The environments that could do better than this one, the likeliest first. Each differs in one way.
    pub fn adjustments(self, from: &Adjustments, age: &CommitAge) -> Vec<Adjustments> {
        let code = self.verdict.err().map(|cause| cause.code);
        if self.fails_assertions() || matches!(code, Some(Code::TargetFlaky | Code::TargetTooSlow)) {
            return Vec::new();
        }
        let failures = || self.report.failures().filter_map(|result| result.failure.as_deref());
        let is_skipped = code == Some(Code::TargetSkipped);
        let connects = failures().flat_map(|it| &it.needs).any(|need| matches!(need, UnmetNeed::Connection { .. }));
        let did_not_start = matches!(
            code,
            Some(
                Code::DjangoNotSetUp
                    | Code::TargetNotFound
                    | Code::NoTestsCollected
                    | Code::RunnerDidNotStart
                    | Code::TargetBroken
                    | Code::MissingFixture
            )
        );

        let mut missing = BTreeSet::from_iter(failures().filter_map(|it| it.missing_module.as_deref()).map(top_of));
        if missing.is_empty() && (is_skipped || failures().any(|failure| failure.is_a("ImportError"))) {
            // The project caught the error. Of all that it tried to import, what it then speaks of is what it needs.
            let said = self.report.results().map(TestResult::summary).collect::<Vec<_>>().join(" ").to_lowercase();
            let tried = self.report.missing_imports.iter().map(String::as_str);
            missing.extend(tried.clone().filter(|module| said.contains(&module.to_lowercase())));
            missing.extend(tried.filter(|_| missing.is_empty()).collect::<Vec<_>>());
        }
        missing.extend(from.missing.iter().map(String::as_str));
        let with_missing = Adjustments { missing: missing.into_iter().map(str::to_owned).collect(), ..from.clone() };

        let older_python = age.any_python.filter(|_| {
            matches!(code, Some(Code::PythonTooNew | Code::RunnerDidNotStart)) && from.newest_python.is_none()
        });
        let dated = match from.packages_of {
            _ if matches!(code, Some(Code::MissingService | Code::MissingVariable | Code::TargetNotFound)) => None,
            Some(_) => code.map(|_| Adjustments { newest_python: None, packages_of: None, ..from.clone() }),
            None => age.dated(from),
        };
        let candidates = [
            Some(with_missing),
            (connects || is_skipped).then(|| Adjustments { services: true, ..from.clone() }),
            dated,
            older_python.map(|minor| Adjustments { newest_python: Some(minor.max(OLDEST_PYTHON)), ..from.clone() }),
            did_not_start.then(|| Adjustments { other_runner: true, ..from.clone() }),
        ];
        candidates.into_iter().flatten().filter(|candidate| candidate != from).collect()
    }

    /// `adds` is whether this environment has all that the `earlier` one had, and more. Then any change is progress.
    pub fn is_better_than(self, earlier: Self, adds: bool) -> bool {
        match (self.verdict, earlier.verdict) {
            (Ok(_), Ok(_)) => {
                !self.report.failures().all(|it| earlier.report.failures().any(|other| other.fails_like(it)))
            }
            (Ok(_), Err(_)) => true,
            // Without the package or the server, the failure was not the project's.
            // Nor was one that stopped pytest itself, if other packages let the target pass.
            (Err(cause), Ok(_)) => {
                cause.code == Code::TargetPasses && (adds || earlier.report.failures().any(|it| it.id == "pytest"))
            }
            (Err(cause), Err(before)) if adds => cause.cause != before.cause,
            (Err(cause), Err(before)) => progress(cause.code) > progress(before.code),
        }
    }

    fn fails_assertions(self) -> bool {
        self.verdict.is_ok() && self.report.failures().all(TestResult::failed_an_assertion)
    }
}

/// How far a run that was not RED came.
fn progress(code: Code) -> u8 {
    match code {
        Code::TargetPasses | Code::TargetFlaky | Code::TargetTooSlow => 2,
        Code::MissingDependency | Code::MissingService | Code::TargetSkipped | Code::MemberNotInstalled => 1,
        _ => 0,
    }
}

/// Whether running the tests again could show anything new.
pub fn is_same_environment(one: &EnvironmentFacts, other: &EnvironmentFacts) -> bool {
    let parts = |it: &EnvironmentFacts| {
        (it.python.clone(), it.packages.clone(), it.runner.clone(), it.services.clone(), it.missing_services.clone())
    };
    parts(one) == parts(other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::python::{Failure, Frame};
    use crate::run::Outcome;

    fn failing(class: &str, missing_module: Option<&str>) -> Report {
        let failure = Failure {
            classes: vec![class.into()],
            missing_module: missing_module.map(Into::into),
            ..Failure::default()
        };
        let body = Some(Frame { path: "t.py".into(), line: 1, function: "test_a".into() });
        let result =
            TestResult { failure: Some(Box::new(failure)), body, ..TestResult::new("t.py::test_a", Outcome::Failed) };
        Report { tests: vec![result], ..Report::default() }
    }

    #[test]
    fn an_old_commit_gets_a_python_of_its_time_that_grappy_can_run() {
        for (day, named_python, python, packages_of) in [
            (date(2023, 3, 1), None, 11, date(2023, 3, 1)),
            (date(2023, 3, 1), Some(9), 9, date(2023, 3, 1)),
            (date(2016, 3, 1), Some(5), OLDEST_PYTHON, EARLIEST_PACKAGES),
        ] {
            let dated = CommitAge { day: Some(day), named_python, ..CommitAge::default() }
                .dated(&Adjustments::default())
                .unwrap();
            assert_eq!((dated.newest_python, dated.packages_of), (Some(python), Some(packages_of)));
        }
    }

    #[test]
    fn a_new_commit_on_an_old_one_may_get_the_old_ones_packages_but_not_first() {
        let [now, old] = ["2026-06-01T00:00:00Z", "2021-03-01T00:00:00Z"].map(|it| it.parse().unwrap());
        let age = |dates| CommitAge::at(now, dates, &[]);
        let ages = [age(&[now, now][..]), age(&[now, old]), age(&[old, old])].map(|it| (it.day, it.is_old));
        assert_eq!(ages, [(None, false), (Some(date(2021, 3, 1)), false), (Some(date(2021, 3, 1)), true)]);
    }

    #[test]
    fn only_a_failure_that_the_environment_could_cause_is_tried_in_another() {
        let (old, red, usual) =
            (CommitAge { day: Some(date(2023, 3, 1)), ..CommitAge::default() }, Red::default(), Adjustments::default());
        let next = |verdict, report: &Report, age| TargetsOutcome { verdict, report }.adjustments(&usual, age);
        assert_eq!(next(Ok(&red), &failing("AssertionError", None), &old), []);
        assert_eq!(next(Ok(&red), &failing("TypeError", None), &old), [old.dated(&usual).unwrap()]);
        let (young, cause) = (CommitAge::default(), Diagnostic::refusal(Code::MissingDependency, ""));
        assert_eq!(next(Ok(&red), &failing("TypeError", None), &young), []);
        let with_yaml = Adjustments { missing: vec!["yaml".into()], ..Adjustments::default() };
        assert_eq!(next(Err(&cause), &failing("ImportError", Some("yaml.loader")), &young), [with_yaml]);
    }

    #[test]
    fn a_red_that_older_packages_would_hide_stays_red() {
        let (red, report, passes) =
            (Red::default(), failing("TypeError", None), Diagnostic::refusal(Code::TargetPasses, ""));
        let [before, after] = [Ok(&red), Err(&passes)].map(|verdict| TargetsOutcome { verdict, report: &report });
        assert!(!after.is_better_than(before, false) && after.is_better_than(before, true));
    }
}
