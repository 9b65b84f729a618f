//! Finds the commit that brought the failure, by running the frozen tests on the source of earlier commits.

use std::time::Duration;

use itertools::Itertools as _;

use super::reproduce::Unpatched;
use super::steps::Steps;
use crate::engine::{StepError, StepOutput};
use crate::environment::SetupError;
use crate::locate::{self, CommitVerdict, HistorySearch};
use crate::patch::{FileChange, Patch};
use crate::python::TestResult;
use crate::run::{Bisection, Event, FileMode, IntroducedBy, Listing, ObjectId, Redactor, TreeEntry};
use crate::runner::Tests;

const MAX_COMMITS: usize = 10_000;
/// Enough to halve that many commits twice over.
const MAX_TESTED: usize = 40;

impl Steps<'_> {
    /// It informs the repair, and so never ends it: what it cannot find, it explains.
    pub async fn bisect(self) -> Result<StepOutput, StepError> {
        let (unpatched, base) = (self.unpatched().await?, &self.workspace.base);
        let commit = &self.run().request.base.commit;
        let explained = |note: &str| {
            Ok(StepOutput::of(Event::Bisected(Bisection { note: Some(note.to_owned()), ..Bisection::default() })))
        };
        let Ok(history) = base.repo.first_parents(MAX_COMMITS).await else {
            return explained("The history could not be fetched.");
        };
        // A fork's pull request lies over the base, and is no part of its history.
        if self.source_of(commit).await? != *base.listing
            && self.verdict_on(commit, &unpatched).await? != CommitVerdict::Fails
        {
            return explained("The test does not fail so without the pull request's own changes.");
        }
        let (mut search, cap) = (HistorySearch::new(history.len()), base.caps.bisect_seconds);
        let searching = async {
            while let Some(at) = search.next().filter(|_| search.verdicts.len() < MAX_TESTED) {
                let verdict = self.verdict_on(&history[at].0, &unpatched).await;
                search.verdicts.insert(at, verdict.unwrap_or(CommitVerdict::Untestable));
            }
        };
        let in_time = tokio::time::timeout(Duration::from_secs(cap.into()), searching).await.ok();
        let stopped = match in_time {
            Some(()) => String::new(),
            None => format!(" The search stopped at the `bisect-seconds` cap of {cap} s."),
        };
        let skipped = search.verdicts.values().filter(|verdict| **verdict == CommitVerdict::Untestable).count() as u32;
        let mut found = Bisection { tested: search.verdicts.len() as u32, skipped, ..Bisection::default() };
        let (mut output, short) = (StepOutput::default(), |at: usize| history[at].0.short());
        match search.candidates().map(|range| range.into_inner()) {
            Some((newest, oldest)) if newest == oldest => {
                found.introduced_by =
                    Some(self.describe_commit(&history[newest], &history[newest + 1].0, &mut output).await?);
            }
            Some((newest, oldest)) => {
                let (count, passes, fails) = (oldest - newest + 1, short(oldest + 1), short(newest));
                found.note = Some(format!(
                    "It is one of {count}: the test passes on `{passes}`, and fails on `{fails}`.{stopped}"
                ));
            }
            None if history.len() == 1 => found.note = Some("There is no earlier commit. Is the clone shallow?".into()),
            None => {
                let fails = short(search.oldest_failure());
                found.note = Some(format!(
                    "The test passed on no commit that was tried. It fails as far back as `{fails}`.{stopped}"
                ));
            }
        }
        Ok(output.and(Event::Bisected(found)))
    }

    /// The commit's source gets the base's tests, configuration and environment.
    async fn verdict_on(&self, commit: &ObjectId, unpatched: &Unpatched) -> Result<CommitVerdict, StepError> {
        let (workspace, base) = (self.workspace, &self.workspace.base);
        base.repo.fetch(commit).await?;
        let source = self.source_of(commit).await?;
        let differs = |path: &&String| source.get(*path) != base.listing.get(*path);
        let changed: Vec<String> = source.keys().chain(base.listing.keys()).filter(differs).unique().cloned().collect();
        let entries = changed.iter().map(|path| (path.as_str(), source.get(path).cloned())).collect();
        let tree = base.repo.tree_with(&base.tree, &entries).await?;
        let observed = match workspace.run(&workspace.on_tree(&tree, &changed, Tests::Targets)).await {
            Err(SetupError::Project(_)) => return Ok(CommitVerdict::Untestable),
            observed => observed?.report,
        };
        // A message may hold a value that changed on the way, so only the kind of failure has to be the same.
        let kind = |it: &TestResult| {
            (it.id.clone(), it.outcome, it.failure.as_ref().and_then(|it| it.classes.first().cloned()))
        };
        let passes = match workspace.observes().each_test {
            true => unpatched.criteria(workspace).targets_pass(&observed).is_ok(),
            false => observed.exit_code == 0,
        };
        let fails_alike = observed.failures().any(|now| unpatched.report.failures().any(|red| kind(red) == kind(now)));
        Ok(match (passes, fails_alike) {
            (true, _) => CommitVerdict::Passes,
            (_, true) => CommitVerdict::Fails,
            _ => CommitVerdict::Untestable,
        })
    }

    /// The commit's files, with the base's oracle in place of its own.
    async fn source_of(&self, commit: &ObjectId) -> anyhow::Result<Listing> {
        let base = &self.workspace.base;
        let mut listing = base.repo.listing(commit).await?;
        let boundary = base.boundary(&[]);
        let is_frozen = |path: &str, entry: &TreeEntry| {
            boundary.is_oracle(path) || entry.mode == FileMode::Submodule || Redactor::is_secret_file(path)
        };
        listing.retain(|path, entry| !is_frozen(path, entry));
        listing.extend(Listing::clone(&base.listing).into_iter().filter(|(path, entry)| is_frozen(path, entry)));
        Ok(listing)
    }

    async fn describe_commit(
        &self,
        (commit, subject): &(ObjectId, String),
        parent: &ObjectId,
        output: &mut StepOutput,
    ) -> anyhow::Result<IntroducedBy> {
        let repo = &self.workspace.base.repo;
        let (before, after) = (self.source_of(parent).await?, self.source_of(commit).await?);
        let changes = repo.changes(&before, &after).await?.unwrap_or_default();
        let entries = changes.iter().map(|change| (change.path.as_str(), after.get(&change.path).cloned())).collect();
        let diff = repo.diff(parent, &repo.tree_with(parent, &entries).await?).await?;
        let diff = self.workspace.redactor.redact(&String::from_utf8_lossy(&diff)).into_owned();
        // The fix would undo it, so the functions that it added count too.
        let undo = changes.into_iter().map(|it| FileChange { path: it.path, before: it.after, after: it.before });
        let symbols = locate::faults(&Patch { changes: undo.collect() }).into_iter().map(|it| (it.path, it.symbol));
        Ok(IntroducedBy {
            commit: commit.clone(),
            subject: subject.clone(),
            pull_request: locate::pull_request_in(subject),
            diff: output.keep(diff),
            symbols: symbols.collect(),
        })
    }
}
