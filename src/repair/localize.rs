//! Where the fault is: suspects, from what the targets ran against what the rest of the suite runs, and the values that
//! the failing test sees, for a model to read.

use std::collections::BTreeSet;
use std::time::Duration;

use super::prompts::conventions;
use super::reproduce::Unpatched;
use super::workspace::{Workspace, tests_that_fit};
use crate::engine::{StepError, StepOutput};
use crate::environment::SetupError;
use crate::judge;
use crate::locate::{self, KeywordInput, KeywordSuspects, RankingInput};
use crate::python::{Coverage, Report, Values, Watch, function_of, path_of};
use crate::run::{Event, Localization, Purpose, Run, RunKind, Suspect, Warning};
use crate::runner::{TestInvocation, Tests};

/// As many as a prompt can show.
const SUSPECTS_SCANNED: usize = 10;

const SUSPECTS_WATCHED: usize = 5;

const MAX_RANKING_TIME: Duration = Duration::from_secs(15);

pub async fn localize(workspace: &Workspace, run: &Run, mut unpatched: Unpatched) -> Result<StepOutput, StepError> {
    let request = &run.request;
    let (mut output, mut traced) = (StepOutput::default(), None);
    // `verify` has its patch already, and runs both suites side by side instead.
    if !matches!(request.kind, RunKind::Verify { .. }) && workspace.observes().each_test {
        let (nearby, baseline) = run_nearby_tests(workspace, &unpatched, &mut output).await?;
        (traced, unpatched.baseline) = (Some(nearby), baseline);
    }
    let issue = request.issue.as_ref().map(|issue| format!("{}\n{}", issue.title, issue.body)).unwrap_or_default();
    let text = format!("{issue}\n{}", request.guidance.as_deref().unwrap_or_default());
    let KeywordSuspects { tests, mut suspects } = tokio::task::block_in_place(|| {
        if !workspace.observes().coverage {
            return by_keywords(workspace, &unpatched, &text, &request.pinned_files);
        }
        let boundary = workspace.base.boundary(&unpatched.reports());
        let suspects = locate::rank(&RankingInput {
            index: &workspace.index,
            listing: &workspace.base.listing,
            read: workspace.base.reader(),
            is_oracle: &|path| boundary.is_oracle(path),
            red: &unpatched.report,
            suite: traced.as_ref(),
            text: &text,
            pinned: &request.pinned_files,
        });
        KeywordSuspects { tests: Vec::new(), suspects }
    });
    if let Some(commit) = run.introduced_by() {
        locate::favour_changed(&mut suspects, commit, &request.pinned_files);
    }
    let flagged_text = text_aimed_at_a_model(workspace, &issue, &suspects, &tests);
    Ok(output.and(Event::LocalizationRanked(Localization { suspects, flagged_text, tests })))
}

/// A trace of the tests nearest to the targets, for as long as ranking may take.
pub async fn trace_nearby_tests(workspace: &Workspace, unpatched: &Unpatched) -> Result<Report, SetupError> {
    let (focus, suite) = (run_by_failures(workspace, unpatched), unpatched.baseline_invocation(workspace));
    let (paths, time) = (Vec::from_iter(focus.keys().map(String::as_str)), suite.time.min(MAX_RANKING_TIME));
    let (files, _) = workspace.test_files_near(Vec::new(), &paths, tests_that_fit(time));
    let tests = if workspace.suite_may_fit(time) { Tests::Suite } else { Tests::Only(&files) };
    let time_per_test = suite.time_per_test.min(time / 4);
    workspace.trace(&TestInvocation { tests, focus: Some(&focus), first: &files, time, time_per_test, ..suite }).await
}

/// That trace, and the baseline if the suite, untraced, is done in the same time.
async fn run_nearby_tests(
    workspace: &Workspace,
    unpatched: &Unpatched,
    output: &mut StepOutput,
) -> Result<(Report, Option<Report>), StepError> {
    let (suite, tracing) = (unpatched.baseline_invocation(workspace), trace_nearby_tests(workspace, unpatched));
    let time = suite.time.min(MAX_RANKING_TIME);
    if !workspace.suite_may_fit(time) {
        return Ok((tracing.await?, None));
    }
    let plain = TestInvocation { watch_reads: true, time, ..suite };
    let in_time = async { tokio::time::timeout(time, workspace.run(&plain)).await.ok().transpose() };
    let (baseline, traced) = tokio::try_join!(in_time, tracing)?;
    let Some(mut baseline) = baseline.filter(|it| !it.report.out_of_time) else { return Ok((traced, None)) };
    baseline.report.add_coverage(traced.clone());
    output.add_test_run(Purpose::Baseline, &plain, &baseline);
    Ok((traced, Some(baseline.report)))
}

/// For a runner that sees no coverage. `text` is the issue and any guidance.
pub fn by_keywords(workspace: &Workspace, unpatched: &Unpatched, text: &str, pinned: &[String]) -> KeywordSuspects {
    let boundary = workspace.base.boundary(&[]);
    locate::by_keywords(&KeywordInput {
        listing: &workspace.base.listing,
        read: workspace.base.reader(),
        is_oracle: &|path| boundary.is_oracle(path),
        is_test: &|path| {
            judge::is_named_as_a_test(path) || boundary.runs_for_its_verdict(path) || boundary.reads_as_a_test(path)
        },
        failure: unpatched.failure_text(),
        text,
        pinned,
    })
}

/// The variables when the test fails, and the arguments and results of the first suspects that it calls.
pub async fn observe_suspects(
    workspace: &Workspace,
    unpatched: &Unpatched,
    suspects: &[Suspect],
) -> Result<StepOutput, StepError> {
    let is_function = |suspect: &&Suspect| {
        workspace.index.scope_at(&suspect.path, suspect.first_line).is_some_and(|scope| scope.symbol.kind.is_function())
    };
    let mut watch = Watch::default();
    for suspect in suspects.iter().filter(is_function).take(SUSPECTS_WATCHED) {
        watch.functions.entry(suspect.path.clone()).or_default().push(suspect.first_line);
    }
    let values = observe(workspace, unpatched, &watch).await?;
    let mut output = StepOutput::default();
    let values = output.keep(serde_json::to_vec(&values).map_err(anyhow::Error::from)?);
    Ok(output.and(Event::ValuesObserved { values }))
}

/// Only the first failing test runs, so that every value belongs to the failure that the model is shown.
/// A process that dies leaves no values.
pub async fn observe(workspace: &Workspace, unpatched: &Unpatched, watch: &Watch) -> Result<Values, StepError> {
    let first = unpatched.red.failing.first().map(|test| test.id.as_str()).filter(|id| id.contains("::"));
    let alone = first.map(|id| [if unpatched.red.unstable_ids { function_of(id) } else { id }.to_owned()]);
    let invocation = TestInvocation {
        targets: alone.as_ref().map_or(&workspace.targets[..], |id| id),
        watch: Some(watch),
        trace_imports: first.is_none() || watch.statement.is_some(),
        hung: &unpatched.hung,
        stop_at_failure: true,
        ..workspace.on_base(Tests::Targets)
    };
    Ok(workspace.run(&invocation).await?.report.values.unwrap_or_default())
}

/// The source that the failing targets ran.
fn run_by_failures(workspace: &Workspace, unpatched: &Unpatched) -> Coverage {
    let (report, boundary) = (&unpatched.report, workspace.base.boundary(&unpatched.reports()));
    let mut lines = Coverage::new();
    for (path, ran) in report.failures().filter_map(|result| report.coverage_of(result)).flatten() {
        if !boundary.is_oracle(path) {
            lines.entry(path.clone()).or_default().extend(ran);
        }
    }
    lines
}

fn text_aimed_at_a_model(workspace: &Workspace, issue: &str, suspects: &[Suspect], tests: &[Suspect]) -> Vec<Warning> {
    let suspect_files = suspects.iter().take(SUSPECTS_SCANNED).chain(tests).map(|suspect| suspect.path.as_str());
    let guides = conventions::files(&workspace.base.listing, suspects);
    let paths: BTreeSet<&str> =
        workspace.targets.iter().map(|target| path_of(target)).chain(suspect_files).chain(guides).collect();
    let in_files = paths.into_iter().filter_map(|path| Some(judge::instructions_in(path, &workspace.base.text(path)?)));
    judge::instructions_in("the issue", issue).into_iter().chain(in_files.flatten()).collect()
}
