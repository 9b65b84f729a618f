//! The decisions that a run's page offers, and the routes that take them.

use askama::Template;
use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use serde::Deserialize;

use super::Dashboard;
use super::forms::{FormAction, RunAction};
use super::open_run::OpenRun;
use crate::bot::syntax::free_text;
use crate::report::one_line;
use crate::run::{Actor, Caps, Code, Origin, PullEnd, Run, RunId, Status, Workflow};
use crate::service::{RetryCaps, RetryWish};
use crate::web::access::{Submitted, Viewer};
use crate::web::page::{Page, Problem};

pub struct Decisions {
    pub run: RunId,
    /// The tested tree, or the digest of a triage's comment and labels. Every form sends it back.
    pub shown: String,
    /// Why this viewer gets no form, if someone else could decide.
    pub withheld: Option<&'static str>,
    pub is_triage: bool,
    /// What waits is a drafted test, and not yet a patch.
    pub is_drafting: bool,
    pub available: AvailableActions,
    /// What an approval does, as the end of a sentence.
    pub effect: String,
    pub warnings: usize,
    /// The rows whose old behaviour a retry can keep, each with the last line of its call.
    pub keepable: Vec<(u32, String)>,
    pub retried_as: Option<RunId>,
    /// Someone else, in whose name alone a failed posting is resumed here.
    pub resumer: Option<String>,
    /// The run's caps that are lower than this server's.
    pub lower_caps: Option<String>,
    /// It ended at one of its caps, so a retry that kept them would end there too.
    pub hit_a_cap: bool,
    /// The form for a fix of the same tests, where this run did not look for one.
    pub fix_link: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct AvailableActions {
    pub approve: bool,
    /// Publishing was approved, and failed.
    pub republish: bool,
    /// The run was interrupted.
    pub resume: bool,
    pub retry: bool,
    /// The retry is for a further commit on the run's pull request.
    pub revise: bool,
    pub cancel: bool,
}

#[derive(Deserialize)]
struct ButtonPath {
    button: DecisionButton,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum DecisionButton {
    Approve,
    Reject,
    Retry,
    Keep,
    Resume,
    Cancel,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct DecisionForm {
    shown: String,
    /// The reason, or the hint.
    text: String,
    /// The row whose old behaviour to keep.
    row: u32,
    usual_caps: Option<String>,
}

/// It repeats what was typed, so that none of it is lost.
#[derive(Template)]
#[template(path = "dashboard/undecided.html")]
struct DecisionFailedPage {
    viewer: Viewer,
    run: RunId,
    problem: Problem,
    typed: String,
}

pub fn routes() -> Router<Dashboard> {
    Router::new().route("/runs/{id}/actions/{button}", post(decide))
}

impl Decisions {
    pub fn of(open: &OpenRun, retried_as: Option<RunId>, is_interrupted: bool, usual_caps: Caps) -> Self {
        let (run, viewer) = (open.journal.run(), &open.viewer);
        let (origin, waits) = (&run.request.origin, run.status == Status::NeedsApproval);
        let is_triage = matches!(run.workflow(), Workflow::Triage(_));
        let is_done = matches!(run.pull_end, Some(PullEnd::Merged(_)))
            || matches!(
                run.status,
                Status::Committed | Status::Verified | Status::Compared | Status::Refused | Status::Reproduced
            );
        // Once a pull request is closed, the runs for its further commits no longer stand in the way.
        let is_retried = retried_as.is_some() && run.pull_end != Some(PullEnd::Closed);
        let has_failed = run.status == Status::Approved && run.publish_failure.is_some();
        let approver = run.decided_by().filter(|_| is_triage).map(Actor::name);
        let resumer = approver.filter(|approver| has_failed && !viewer.is_local() && *approver != viewer.name());
        let available = AvailableActions {
            approve: waits,
            republish: has_failed && resumer.is_none(),
            resume: is_interrupted,
            retry: run.check_retryable().is_ok() && !is_retried && (waits || run.status.is_final() && !is_done),
            revise: run.open_commit().is_some(),
            cancel: !run.status.is_final(),
        };
        let withheld = match (viewer.is_local(), origin.thread()) {
            _ if run.status.is_final() && !available.retry => None,
            (true, Some(_)) => Some("This run was started on GitHub, so it is decided there."),
            (false, None) => Some("This run was started in a terminal, so it is decided there."),
            _ if !viewer.may_write(&origin.repo_key()) => Some("Deciding takes write access to this repository."),
            _ => None,
        };
        let effect = match (origin, run.request.revision()) {
            (Origin::Terminal { .. }, _) => "with the token in GH_TOKEN".to_owned(),
            _ if is_triage => format!("as {}", viewer.name()),
            (Origin::Local { .. }, _) => format!("to the new branch {}", run.branch_name()),
            (_, Some(revision)) => format!("to pull request #{}", revision.pull.number),
            (_, None) => "to a new branch, and opens a pull request".to_owned(),
        };
        Self {
            run: run.id.clone(),
            shown: run.approval_subject().unwrap_or_default(),
            available: if withheld.is_some() { AvailableActions::default() } else { available },
            withheld: withheld.filter(|_| !run.status.is_final()),
            is_triage,
            is_drafting: run.is_drafting(),
            effect,
            warnings: run.warnings().len(),
            keepable: run.keepable().map(|(row, change)| (row, last_line(&change.call))).collect(),
            retried_as,
            resumer: resumer.map(str::to_owned),
            lower_caps: run.request.caps.lower_than(usual_caps),
            hit_a_cap: run.cause().is_some_and(|cause| {
                use Code::{AttemptsCap, CostCap, SetupLimit, TargetTooSlow, TimeCap, TokenCap};
                matches!(cause.code, AttemptsCap | CostCap | SetupLimit | TargetTooSlow | TimeCap | TokenCap)
            }),
            fix_link: fix_link(run, viewer),
        }
    }

    pub fn is_offered(&self) -> bool {
        self.withheld.is_some()
            || self.retried_as.is_some()
            || self.fix_link.is_some()
            || self.available != AvailableActions::default()
    }

    /// Changes when the forms do.
    pub fn state(&self) -> String {
        let AvailableActions { approve, republish, resume, retry, revise, cancel } = self.available;
        let forms = [
            approve,
            republish,
            resume,
            retry,
            revise,
            cancel,
            self.withheld.is_some(),
            self.retried_as.is_some(),
            self.resumer.is_some(),
            self.fix_link.is_some(),
        ];
        forms.map(|is_there| if is_there { "1" } else { "0" }).concat() + &self.shown
    }
}

fn last_line(call: &str) -> String {
    const MAX_CHARS: usize = 60;
    let line = one_line(call.lines().last().unwrap_or_default());
    line.char_indices().nth(MAX_CHARS).map_or_else(|| line.clone(), |(end, _)| format!("{}…", &line[..end]))
}

fn fix_link(run: &Run, viewer: &Viewer) -> Option<String> {
    let (request, repo) = (&run.request, run.request.origin.repo_key());
    let issue = request.origin.thread().map(|thread| thread.issue.to_string());
    let fits_the_form = request.command.is_none() && request.supplies.is_empty() && request.pull_head.is_none();
    let may_start = viewer.is_local() == issue.is_none() && viewer.may_write(&repo);
    let fields = [("repo", repo), ("tests", request.targets.join("\n")), ("issue", issue.unwrap_or_default())];
    let link = format!("/new?{}", serde_urlencoded::to_string(fields).ok()?);
    let has_no_fix = matches!(run.status, Status::Refused | Status::Reproduced | Status::Drafted);
    (has_no_fix && fits_the_form && may_start).then_some(link)
}

async fn decide(
    State(dashboard): State<Dashboard>,
    open: OpenRun,
    pressed: Result<Path<ButtonPath>, PathRejection>,
    Submitted(form): Submitted<DecisionForm>,
) -> Response {
    let Ok(Path(ButtonPath { button })) = pressed else { return Problem::not_found().into_response() };
    let run = open.journal.run().id.clone();
    let decided = async {
        let too_long = |why| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "That was not done", why, "Shorten it.");
        let text = free_text(&form.text).map_err(too_long)?;
        let caps = if form.usual_caps.is_some() { RetryCaps::Current } else { RetryCaps::Earlier };
        let action = match button {
            DecisionButton::Approve => RunAction::Approve,
            DecisionButton::Reject => RunAction::Reject { reason: text },
            DecisionButton::Retry => RunAction::Retry(RetryWish { hint: text, keep: None, caps, review: None }),
            DecisionButton::Keep => {
                RunAction::Retry(RetryWish { hint: text, keep: Some(form.row), caps, review: None })
            }
            DecisionButton::Resume => RunAction::Resume,
            DecisionButton::Cancel => RunAction::Cancel,
        };
        let (shown, sent) =
            (Some(form.shown.clone()).filter(|it| !it.is_empty()), format!("{run} {button:?} {form:?}"));
        dashboard.submit(&open.viewer, &sent, FormAction::OnRun { run: run.clone(), action, shown }).await
    };
    match decided.await {
        Ok(next) => Redirect::to(&format!("/runs/{}", next.unwrap_or(run))).into_response(),
        Err(problem) => {
            (problem.status, Page(DecisionFailedPage { viewer: open.viewer, run, problem, typed: form.text }))
                .into_response()
        }
    }
}
