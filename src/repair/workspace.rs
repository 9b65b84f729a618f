//! A base with its environment built and its code indexed: all that the steps work on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools as _;

use super::adjust::{CommitAge, RunnerBuilder};
use crate::engine::{BaseTree, Engine, StepError, index};
use crate::environment::SetupError;
use crate::git::TestCheckouts;
use crate::judge::{self, listed};
use crate::locate::Index;
use crate::paths::parent;
use crate::python::{Report, Symbol, is_named, path_of};
use crate::run::{EnvironmentFacts, ObjectId, Redactor, Request, Run};
use crate::runner::{Observes, RunOutput, TestInvocation, TestRunner, Tests};

const RESUMED: &str = "The run was resumed with";

/// For guessing how much of a suite fits a time. Few suites run more test functions than this.
const TESTS_PER_SECOND: u64 = 50;

pub struct Workspace {
    pub base: BaseTree,
    pub runner: Box<dyn TestRunner>,
    pub index: Index,
    pub targets: Vec<String>,
    targets_are_from_ci: bool,
    pub redactor: Redactor,
    /// The tests that run before the targets.
    pub after: Vec<String>,
    pub checkouts: Arc<TestCheckouts>,
    pub age: CommitAge,
    /// Each with how many tests it defines.
    test_files: BTreeMap<String, u32>,
}

impl Workspace {
    /// Of those that CI's log named, only the ones that fail here too, if any does.
    pub fn required_targets(&self, red: &Report) -> Vec<String> {
        let fails = |target: &&String| red.failures().any(|it| is_named(&it.id, target) || is_named(target, &it.id));
        let failing = Vec::from_iter(self.targets.iter().filter(fails).cloned());
        if self.targets_are_from_ci && !failing.is_empty() { failing } else { self.targets.clone() }
    }

    /// With `run`, it is built as that run's log says that it was.
    pub async fn build(
        engine: &Engine,
        request: &Request,
        base: BaseTree,
        run: Option<&Run>,
    ) -> Result<Self, StepError> {
        let checkouts = TestCheckouts::new(base.repo.clone(), &base.tree, &base.listing).await?;
        let (checkouts, repo_key) = (Arc::new(checkouts), request.origin.repo_key());
        let age = CommitAge::of(&checkouts.dates, &base);
        let builder = RunnerBuilder { engine, request, base: &base, checkouts: &checkouts };
        let runner = async {
            match run.and_then(|run| run.environment.as_ref()) {
                Some(earlier) => builder.build(&earlier.adjustments).await,
                None => builder.build_first(&age).await,
            }
        };
        let (runner, index) = tokio::join!(runner, index::refresh(&engine.store, &repo_key, &base.repo, &base.listing));
        let (runner, index) = (runner?, index?);
        let is_a_test = |symbol: &&Symbol| symbol.kind.is_function() && symbol.short_name().starts_with("test");
        let test_files = (index.outlines().filter(|(path, _)| judge::is_named_as_a_test(path)))
            .map(|(path, outline)| (path.to_owned(), outline.symbols.iter().filter(is_a_test).count() as u32))
            .filter(|(_, tests)| *tests > 0)
            .collect();
        let after = run.and_then(|run| run.red.as_ref()).map(|red| red.after.clone()).unwrap_or_default();
        Ok(Self {
            base,
            runner,
            index,
            targets: request.targets.clone(),
            targets_are_from_ci: request.targets_are_from_ci,
            redactor: engine.store.redactor().clone(),
            after,
            checkouts,
            age,
            test_files,
        })
    }

    /// For code that a model wrote, which could print those files in a form that no mask would know.
    pub async fn without_secret_files(&self, tree: &ObjectId) -> anyhow::Result<ObjectId> {
        let secret_files = self.base.listing.keys().filter(|path| Redactor::is_secret_file(path));
        let removed: BTreeMap<_, _> = secret_files.map(|path| (path.clone(), None)).collect();
        if removed.is_empty() { Ok(tree.clone()) } else { self.base.repo.write_tree(tree, &removed).await }
    }

    pub fn facts(&self) -> EnvironmentFacts {
        let mut facts = self.runner.facts().clone();
        let missing = self.base.repo.missing_submodules();
        facts.notes.extend(
            missing.map(|path| format!("The submodule `{path}` could not be fetched, and its directory is empty.")),
        );
        let pointers = self.checkouts.missing_lfs_files();
        if !pointers.is_empty() {
            facts.notes.push(format!(
                "Git LFS could not give the contents of {}, so the tests saw only a pointer.",
                listed(&pointers)
            ));
        }
        facts
    }

    pub fn on_base<'a>(&'a self, tests: Tests<'a>) -> TestInvocation<'a> {
        self.on_tree(&self.base.tree, &[], tests)
    }

    pub fn on_tree<'a>(&'a self, tree: &'a ObjectId, changed: &'a [String], tests: Tests<'a>) -> TestInvocation<'a> {
        let after = if matches!(tests, Tests::Targets) { &self.after[..] } else { &[] };
        TestInvocation { after, ..TestInvocation::new(tree, changed, &self.targets, tests, &self.base.caps) }
    }

    /// False if the suite has so many tests that it is not worth starting.
    pub fn suite_may_fit(&self, time: Duration) -> bool {
        u64::from(self.test_files.values().sum::<u32>()) <= tests_that_fit(time)
    }

    /// The targets' files, the `preferred` ones, those that import any of `paths` and all others, until they hold
    /// `max_tests`. Also the test files that are left out, with their numbers of tests.
    pub fn test_files_near(
        &self,
        preferred: Vec<String>,
        paths: &[&str],
        max_tests: u64,
    ) -> (Vec<String>, BTreeMap<String, u32>) {
        let mut files = Vec::from_iter(self.targets.iter().map(|id| path_of(id).to_owned()).unique());
        let importers = self.index.importers_by_distance(paths);
        let is_beside_a_target = |path: &String| files.iter().any(|own| parent(own) == parent(path));
        let (beside, others): (Vec<_>, Vec<_>) = importers.into_iter().partition(is_beside_a_target);
        let mut left_out = self.test_files.clone();
        let own = left_out.extract_if(.., |path, _| files.iter().any(|own| is_named(path, own)));
        let mut tests: u64 = own.map(|(_, tests)| u64::from(tests)).sum();
        for path in [preferred, beside, others].concat().into_iter().chain(self.test_files.keys().cloned()) {
            if tests < max_tests
                && let Some(more) = left_out.remove(&path)
            {
                tests += u64::from(more);
                files.push(path);
            }
        }
        (files, left_out)
    }

    pub fn observes(&self) -> Observes {
        self.runner.observes()
    }

    pub async fn run(&self, invocation: &TestInvocation<'_>) -> Result<RunOutput, SetupError> {
        self.runner.run(invocation).await
    }

    /// A run for its coverage alone. It is skipped, and the report is empty, if the runner sees none.
    pub async fn trace(&self, invocation: &TestInvocation<'_>) -> Result<Report, SetupError> {
        Ok(if self.observes().coverage { self.run(invocation).await?.report } else { Report::default() })
    }

    pub async fn run_all(&self, invocations: &[TestInvocation<'_>]) -> Result<Vec<RunOutput>, SetupError> {
        futures_util::future::try_join_all(invocations.iter().map(|invocation| self.run(invocation))).await
    }

    /// A run that is resumed builds its environment again, and another machine or another day may give another. This
    /// is what to record in the place of `earlier`, if that would no longer be true of the steps to come.
    pub fn drift_from(&self, earlier: &EnvironmentFacts) -> Option<EnvironmentFacts> {
        let mut present = self.facts();
        let names = BTreeSet::from_iter(present.packages.keys().chain(earlier.packages.keys()));
        let changed = names.into_iter().filter(|name| present.packages.get(*name) != earlier.packages.get(*name));
        let changed: Vec<_> = changed.collect();
        let differences = [
            (present.python != earlier.python).then(|| format!("Python {} for {}", present.python, earlier.python)),
            (!changed.is_empty()).then(|| format!("other versions of {}", listed(&changed))),
            (present.sandbox != earlier.sandbox).then(|| "another sandbox or other limits".to_owned()),
        ];
        let differences: Vec<_> = differences.into_iter().flatten().collect();
        if differences.is_empty() {
            return None;
        }
        present.notes.extend(earlier.notes.iter().filter(|note| note.starts_with(RESUMED)).cloned());
        present.notes.push(format!("{RESUMED} {}. The steps before that were not repeated.", differences.join("; ")));
        Some(present)
    }
}

/// How many test runs a step starts at once when it has many to run.
pub fn parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(8)
}

pub fn tests_that_fit(time: Duration) -> u64 {
    TESTS_PER_SECOND * time.as_secs()
}
