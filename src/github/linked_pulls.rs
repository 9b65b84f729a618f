//! The pull requests that are linked to an issue, and what their CI says.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde::Deserialize;

use super::checks::Listed;
use super::error::found;
use super::repository::Object;
use super::statuses::Status;
use super::tokens::Need;
use super::transport::Call;
use super::{Error, Repository};
use crate::run::{Dossier, FailedCheck, LinkedPull, PullStage};

const MOST_PULLS: usize = 5;
/// Each number that the thread names, and that is in no list, takes a request.
const MOST_LOOKED_UP: usize = 10;
/// Of one pull request. A matrix of jobs repeats itself.
const MOST_ANNOTATED_CHECKS: usize = 10;
const MOST_LOGS: usize = 3;
const MOST_LOG_LINES: usize = 200;
const LONGEST_LOG_LINE: usize = 500;

#[derive(Deserialize)]
struct Pull {
    number: u64,
    state: String,
    merged_at: Option<Timestamp>,
    title: String,
    body: Option<String>,
    head: Object,
}

#[derive(Deserialize)]
struct Annotation {
    annotation_level: Option<String>,
    title: Option<String>,
    message: Option<String>,
}

impl Repository<'_> {
    /// The open ones first, and then the newest.
    pub(super) async fn pulls_linked_to(&self, dossier: &Dossier) -> Result<Vec<LinkedPull>, Error> {
        let home = self.web_url();
        let texts = [&dossier.title, &dossier.body].into_iter().chain(dossier.comments.iter().map(|it| &it.body));
        let mut named: BTreeSet<_> = texts.flat_map(|text| numbers_in(text, &home)).collect();
        let list = |state| Call::get(self.url(["pulls"])).with_query("state", state);
        let closed = list("closed").with_query("sort", "updated").with_query("direction", "desc").first_page();
        let mut pulls = self.all::<Pull>(list("open")).await?;
        pulls.extend(self.send::<Vec<Pull>>(&closed).await?);
        let says_so = |text: &String| numbers_in(text, &home).contains(&dossier.number);
        pulls.retain(|pull| named.remove(&pull.number) || says_so(&pull.title) || pull.body.iter().any(says_so));
        for number in named.into_iter().rev().take(MOST_LOOKED_UP) {
            pulls.extend(found(self.send(&Call::get(self.url(["pulls", &number.to_string()]))).await)?);
        }
        pulls.sort_by_key(|pull| (pull.state != "open", Reverse(pull.number)));
        pulls.dedup_by_key(|pull| pull.number);
        let mut linked = Vec::new();
        for pull in pulls.into_iter().take(MOST_PULLS) {
            linked.push(self.with_checks(pull).await?);
        }
        Ok(linked)
    }

    async fn with_checks(&self, pull: Pull) -> Result<LinkedPull, Error> {
        let state = match pull.merged_at {
            Some(_) => PullStage::Merged,
            None if pull.state == "open" => PullStage::Open,
            None => PullStage::Closed,
        };
        let (mut passed, mut failed, mut has_checks_at_work) = (Vec::new(), Vec::new(), false);
        for check in self.checks_by_others(&pull.head.sha).await? {
            has_checks_at_work |= check.conclusion.is_none();
            if check.has_failed() {
                let is_among = |most| state == PullStage::Open && failed.len() < most;
                let is_marked = is_among(MOST_ANNOTATED_CHECKS) && check.output.annotations_count > 0;
                let annotations = if is_marked { self.failures_marked_in(check.id).await? } else { Vec::new() };
                let log = if is_among(MOST_LOGS) { self.failures_logged_by(&check).await? } else { None };
                let output = lines([check.output.title, check.output.summary, check.output.text, log]);
                failed.push(FailedCheck { name: check.name, output, annotations });
            } else if check.conclusion.as_deref() == Some("success") {
                passed.push(check.name);
            }
        }
        for Status { context: name, state, description } in self.statuses_of(&pull.head.sha).await? {
            match state.as_str() {
                "success" => passed.push(name),
                "pending" => has_checks_at_work = true,
                _ => failed.push(FailedCheck { name, output: lines([description]), annotations: Vec::new() }),
            }
        }
        let Pull { number, title, head, .. } = pull;
        Ok(LinkedPull { number, title, state, head: head.sha, passed, failed, has_checks_at_work })
    }

    async fn failures_marked_in(&self, check: u64) -> Result<Vec<String>, Error> {
        let call = Call::get(self.url(["check-runs", &check.to_string(), "annotations"])).first_page();
        let annotations = self.send::<Vec<Annotation>>(&call).await?.into_iter();
        let failures = annotations.filter(|it| it.annotation_level.as_deref() == Some("failure"));
        Ok(failures.map(|it| lines([it.title, it.message])).collect())
    }

    /// `None` unless it is a job of GitHub Actions whose log is still kept, and may be read.
    async fn failures_logged_by(&self, check: &Listed) -> Result<Option<String>, Error> {
        let job = check.details_url.as_deref().and_then(|url| url.split_once("/actions/runs/")?.1.split_once("/job/"));
        let Some(job) = job.and_then(|(_, job)| job.parse::<u64>().ok()) else { return Ok(None) };
        let call = Call::get(self.url(["actions", "jobs", &job.to_string(), "logs"]));
        let need = Need::Optional { repo_id: self.address.repo_id, permission: "actions" };
        let log = match self.github.text_for(self.address.installation_id, need, &call).await {
            Err(error @ Error::RateLimited { .. }) => return Err(error),
            log => log.ok(),
        };
        Ok(log.map(|log| {
            let failures = log.lines().rev().filter(|line| line.contains("FAIL") || line.contains("ERROR"));
            let failures = failures.map(|line| &line[..line.floor_char_boundary(LONGEST_LOG_LINE)]);
            failures.take(MOST_LOG_LINES).collect::<Vec<_>>().join("\n")
        }))
    }
}

fn lines(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

/// The issues and pull requests that a text names, of the repository whose page is `home` and of no other.
fn numbers_in(text: &str, home: &str) -> Vec<u64> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:(?:^|[^\w/&])#|(?<repo>https?://[^\s()<>]+?)/(?:issues|pull)/)(?<number>[0-9]+)\b")
            .expect("the pattern is valid")
    });
    let is_here =
        |found: &regex::Captures<'_>| found.name("repo").is_none_or(|it| it.as_str().eq_ignore_ascii_case(home));
    REFERENCE.captures_iter(text).filter(is_here).filter_map(|found| found["number"].parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_of_another_repository_links_nothing() {
        let text =
            "#1, other/shop#2, (https://git.example/Acme/shop/pull/3/files), https://git.example/x/y/issues/4 #5f";
        assert_eq!(numbers_in(text, "https://git.example/acme/shop"), [1, 3]);
    }
}
