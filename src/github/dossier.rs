//! Gathers what GitHub holds about an issue: its thread, its labels, and its pull requests with their checks.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::error::found;
use super::repository::Object;
use super::transport::Call;
use super::webhook::User;
use super::{Error, Repository};
use crate::run::{Dossier, FailedCheck, LinkedPull, Remark};

/// The newest ones.
const MOST_PULLS: usize = 5;
/// Of one pull request. A matrix of jobs repeats itself.
const MOST_ANNOTATED_CHECKS: usize = 10;

#[derive(Deserialize)]
struct Issue {
    title: String,
    body: Option<String>,
    state: String,
    #[serde(default)]
    locked: bool,
    #[serde(default)]
    labels: Vec<Label>,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct Comment {
    body: Option<String>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    state: String,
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
    /// `None` unless the repository has an issue of that number. A pull request is not one.
    pub async fn dossier(&self, number: u64) -> Result<Option<Dossier>, Error> {
        let at = number.to_string();
        let issue = found(self.send::<Issue>(&Call::get(self.url(["issues", &at]))).await)?;
        let Some(issue) = issue.filter(|issue| issue.pull_request.is_none()) else { return Ok(None) };
        let comments = self.all::<Comment>(Call::get(self.url(["issues", &at, "comments"]))).await?;
        let names = |labels: Vec<Label>| labels.into_iter().map(|label| label.name).collect::<Vec<_>>();
        let mut dossier = Dossier {
            number,
            title: issue.title,
            body: issue.body.unwrap_or_default(),
            is_open: issue.state == "open",
            is_locked: issue.locked,
            labels: names(issue.labels),
            comments: comments.into_iter().filter_map(remark).collect(),
            pulls: Vec::new(),
            known_labels: names(self.all(Call::get(self.url(["labels"]))).await?),
        };
        for pull in self.pulls_linked_to(&dossier).await? {
            dossier.pulls.push(self.with_checks(pull).await?);
        }
        Ok(Some(dossier))
    }

    async fn pulls_linked_to(&self, dossier: &Dossier) -> Result<Vec<Pull>, Error> {
        let home = self.web_url();
        let texts = [&dossier.title, &dossier.body].into_iter().chain(dossier.comments.iter().map(|it| &it.body));
        let mentioned: Vec<_> = texts.flat_map(|text| numbers_in(text, &home)).collect();
        let is_linked = |pull: &Pull| {
            let says_so = |text: &String| numbers_in(text, &home).contains(&dossier.number);
            mentioned.contains(&pull.number) || says_so(&pull.title) || pull.body.as_ref().is_some_and(says_so)
        };
        let open = self.all::<Pull>(Call::get(self.url(["pulls"])).with_query("state", "open")).await?;
        Ok(open.into_iter().filter(|pull| pull.state == "open" && is_linked(pull)).take(MOST_PULLS).collect())
    }

    async fn with_checks(&self, Pull { number, head, .. }: Pull) -> Result<LinkedPull, Error> {
        let (mut passed, mut failed, mut has_checks_at_work) = (Vec::new(), Vec::new(), false);
        for check in self.checks_by_others(&head.sha).await? {
            has_checks_at_work |= check.conclusion.is_none();
            if check.has_failed() {
                let is_read = check.output.annotations_count > 0 && failed.len() < MOST_ANNOTATED_CHECKS;
                let annotations = if is_read { self.failures_marked_in(check.id).await? } else { Vec::new() };
                let output = lines([check.output.title, check.output.summary, check.output.text]);
                failed.push(FailedCheck { name: check.name, output, annotations });
            } else if check.conclusion.as_deref() == Some("success") {
                passed.push(check.name);
            }
        }
        Ok(LinkedPull { number, head: head.sha, passed, failed, has_checks_at_work })
    }

    async fn failures_marked_in(&self, check: u64) -> Result<Vec<String>, Error> {
        let call = Call::get(self.url(["check-runs", &check.to_string(), "annotations"])).first_page();
        let annotations = self.send::<Vec<Annotation>>(&call).await?.into_iter();
        let failures = annotations.filter(|it| it.annotation_level.as_deref() == Some("failure"));
        Ok(failures.map(|it| lines([it.title, it.message])).collect())
    }
}

fn lines(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

/// Neither a bot's words nor Grappy's are evidence, even when a person has posted them. Nor is a command's own line.
fn remark(Comment { body, user }: Comment) -> Option<Remark> {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\A\s*/grappy\b[ \t]*\w*").expect("the pattern is valid"));
    let body = body.filter(|body| !body.starts_with("<!-- grappy:") && !user.as_ref().is_some_and(User::is_bot))?;
    let body = COMMAND.replace(&body, "").trim().to_owned();
    (!body.is_empty()).then(|| Remark { author: user.map_or("ghost".to_owned(), |user| user.login), body })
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
