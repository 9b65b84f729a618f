//! Verifies a pull request when it opens and at each push, if the default branch's settings ask for that.
//!
//! A delivery only prompts a look. The head that GitHub then shows is the one that is verified.

use std::time::Duration;

use anyhow::Context as _;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::start::{Asked, request_for};
use super::syntax::{Start, Verb};
use crate::config::VerifyWhen;
use crate::github::{CheckRunContent, Pull, Repository};
use crate::jobs::{ClaimedJob, Job, WorkerContext};
use crate::report;
use crate::run::{Actor, Code, Diagnostic, ObjectId, Request, Status};
use crate::service::{Result, RunService, ServiceError};
use crate::store::{JobKind, Lane, Store, StoreError, ThreadPosition};

/// For one person who has no write access, in 24 hours, over all repositories.
const MAX_RUNS_FOR_A_STRANGER: u64 = 10;

/// Its subject is the repository's id and the pull request's number, as in `42#7`.
pub struct VerifyJob;

pub async fn queue(store: &Store, repo_id: u64, number: u64) -> Result<(), StoreError> {
    store.check_queue_limit().await?;
    let at = ThreadPosition { repo_id, issue: number, comment_id: None };
    store.enqueue_at(VerifyJob::KIND, &format!("{repo_id}#{number}"), Some(at)).await
}

impl Job for VerifyJob {
    const KIND: JobKind = JobKind { name: "verify_pull", lane: Lane::Fetch };
    const MAX_TRIES: u32 = 5;
    const TIME_LIMIT: Duration = Duration::from_hours(2);

    async fn run(context: &WorkerContext, job: &ClaimedJob) -> Result<()> {
        let subject =
            job.lease.subject.split_once('#').and_then(|(id, number)| id.parse().ok().zip(number.parse().ok()));
        let (repo_id, number) = subject.context("the job names no pull request")?;
        let Some(repo) = context.installed_repository(repo_id).await? else { return Ok(()) };
        let when = repo.settings().await?.map(|settings| settings.verify).unwrap_or_else(|why| {
            tracing::warn!(
                repo = repo.address().name,
                why = why.cause,
                "its settings cannot be read, so nothing is verified"
            );
            VerifyWhen::Manual
        });
        if when == VerifyWhen::Manual {
            return Ok(());
        }
        let (pull, service) =
            (repo.pull(number).await?, RunService { lease: Some(job.lease.clone()), ..context.service.clone() });
        let Some(author) = pull.user.as_ref().filter(|_| pull.is_open()) else { return Ok(()) };
        if !is_due(&service, repo_id, &pull).await? {
            return Ok(());
        }
        let is_a_stranger = !repo.may_write(&author.login).await?;
        if is_a_stranger && when != VerifyWhen::All {
            return Ok(());
        }
        match start(&service, &repo, number, &author.login, is_a_stranger).await {
            Err(ServiceError::Refused(why)) => decline(&repo, &pull.head.sha, &why).await,
            started => started,
        }
    }
}

/// Cancels the runs on earlier heads. False if this head has its run, or if the pull request is Grappy's own.
async fn is_due(service: &RunService, repo_id: u64, pull: &Pull) -> Result<bool> {
    let mut is_due = true;
    for id in service.store.runs_of_thread(repo_id, pull.number).await? {
        let mut journal = service.store.journal(&id).await?;
        let run = journal.run();
        let is_of_this_head = run.request.judged_head() == Some(&pull.head.sha);
        // A person who cancelled it wants no other. Grappy cancels only for a push, which may have been undone.
        let was_replaced = run.status == Status::Cancelled
            && journal.log().records().last().is_some_and(|(entry, _)| entry.actor == Actor::Grappy);
        if is_of_this_head && !was_replaced || run.own_pull().is_some_and(|own| own.number == pull.number) {
            is_due = false;
        } else if run.request.automatic {
            let cause = format!("The pull request was pushed to, and its head is now `{}`.", pull.head.sha.short());
            service.cancel_because(&Actor::Grappy, &mut journal, Diagnostic::refusal(Code::Cancelled, cause)).await?;
        }
    }
    Ok(is_due)
}

async fn start(service: &RunService, repo: &Repository<'_>, number: u64, by: &str, is_a_stranger: bool) -> Result<()> {
    let author = Actor::GitHub(by.to_owned());
    let check_limit = async || {
        let a_day_ago = Timestamp::now() - SignedDuration::from_hours(24);
        if is_a_stranger && service.store.automatic_runs_of(&author, a_day_ago).await? >= MAX_RUNS_FOR_A_STRANGER {
            let cause = format!(
                "`{by}` has had {MAX_RUNS_FOR_A_STRANGER} runs in a day, which is the limit without write access."
            );
            return Err(ServiceError::refused(Code::DailyCap, cause, "A maintainer can comment `/grappy verify`."));
        }
        Ok(())
    };
    check_limit().await?;
    let Some(issue) = repo.issue(number).await? else { return Ok(()) };
    let default_branch = repo.default_branch().await?.context("GitHub names no default branch")?;
    let asked = Asked { repo, thread: repo.thread(number, None), default_branch, issue: &issue, by, at: None };
    let (request, artifacts) =
        request_for(service, &asked, &Start { verb: Verb::Verify, ..Start::default() }, false).await?;
    // Their other pull requests may have been fetched at the same time.
    static STARTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _alone = STARTING.lock().await;
    check_limit().await?;
    service.start_as(&author, Request { automatic: true, ..request }, artifacts).await.map(drop)
}

/// There is no run to report it, and no command to reply to.
async fn decline(repo: &Repository<'_>, head: &ObjectId, why: &Diagnostic) -> Result<()> {
    let check = CheckRunContent {
        name: report::VERIFY_CHECK.to_owned(),
        external_id: "declined",
        details_url: None,
        head,
        conclusion: Some("action_required"),
        title: "Not verified: no run was started".to_owned(),
        summary: report::declined(why),
        text: String::new(),
        annotations: json!([]),
        actions: json!([]),
    };
    Ok(repo.write_check(None, &check).await.map(drop)?)
}
