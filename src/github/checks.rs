//! Check runs: Grappy's own, and those of the repository's CI.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::repository::Created;
use super::transport::Call;
use super::{Error, Repository};
use crate::run::{Ci, ObjectId};

pub struct Check<'a> {
    pub name: String,
    /// Ours, by which the check run is found again.
    pub external_id: &'a str,
    /// Without one, GitHub links to the App's home page.
    pub details_url: Option<String>,
    pub head: &'a ObjectId,
    /// Absent while it is in progress.
    pub conclusion: Option<&'a str>,
    pub title: String,
    pub summary: String,
    pub text: String,
    /// A list of at most 50, in GitHub's shape.
    pub annotations: Value,
    /// A list of at most 3, in GitHub's shape.
    pub actions: Value,
}

#[derive(Deserialize)]
struct Page {
    check_runs: Vec<Listed>,
}

#[derive(Deserialize)]
pub(super) struct Listed {
    pub id: u64,
    #[serde(default)]
    pub name: String,
    external_id: Option<String>,
    pub conclusion: Option<String>,
    pub details_url: Option<String>,
    app: Option<Created>,
    #[serde(default)]
    pub output: Output,
}

#[derive(Deserialize)]
struct Suites {
    check_suites: Vec<Suite>,
}

#[derive(Deserialize)]
struct Suite {
    status: Option<String>,
    app: Option<Created>,
    #[serde(default)]
    latest_check_runs_count: u32,
}

#[derive(Default, Deserialize)]
pub(super) struct Output {
    pub title: Option<String>,
    pub summary: Option<String>,
    pub text: Option<String>,
    #[serde(default)]
    pub annotations_count: u32,
}

impl Listed {
    pub fn has_failed(&self) -> bool {
        matches!(self.conclusion.as_deref(), Some("failure" | "timed_out" | "startup_failure" | "action_required"))
    }
}

impl Check<'_> {
    fn state(&self) -> Value {
        let mut state = match self.conclusion {
            Some(conclusion) => json!({ "status": "completed", "conclusion": conclusion }),
            None => json!({ "status": "in_progress" }),
        };
        state["output"] = json!({ "title": self.title, "summary": self.summary, "text": self.text });
        state["actions"] = self.actions.clone();
        if let Some(url) = &self.details_url {
            state["details_url"] = json!(url);
        }
        state
    }
}

impl Repository<'_> {
    /// Creates or updates the check run, and gives its id. Safe to repeat, with or without the id that it gave before.
    pub async fn write_check(&self, known: Option<u64>, check: &Check<'_>) -> Result<u64, Error> {
        let (found, mut body) = (self.find_check(check).await?, check.state());
        // GitHub adds an update's annotations to those that are there.
        if found.as_ref().is_none_or(|listed| listed.output.annotations_count == 0) {
            body["output"]["annotations"] = check.annotations.clone();
        }
        if let Some(id) = known.or(found.map(|listed| listed.id)) {
            self.send::<IgnoredAny>(&Call::patch(self.url(["check-runs", &id.to_string()]), body)).await?;
            return Ok(id);
        }
        body["name"] = json!(check.name);
        body["head_sha"] = json!(check.head);
        body["external_id"] = json!(check.external_id);
        Ok(self.send::<Created>(&Call::post(self.url(["check-runs"]), body)).await?.id)
    }

    /// `None` until other apps have check runs or statuses on the commit, and all of them have ended.
    pub async fn ci_of(&self, commit: &ObjectId) -> Result<Option<Ci>, Error> {
        let (checks, statuses) =
            (self.checks_by_others(commit).await?, self.statuses_of(commit).await?.unwrap_or_default());
        let has_any = !checks.is_empty() || !statuses.is_empty();
        let mut ci = Ci { commit: commit.clone(), passed: Vec::new(), failed: Vec::new(), inconclusive: Vec::new() };
        for check in checks {
            match check.conclusion.as_deref() {
                None => return Ok(None),
                Some("success") => ci.passed.push(check.name),
                Some(_) if check.has_failed() => ci.failed.push(check.name),
                Some(_) => ci.inconclusive.push(check.name),
            }
        }
        for status in statuses {
            match status.state.as_str() {
                "pending" => return Ok(None),
                "success" => ci.passed.push(status.context),
                _ => ci.failed.push(status.context),
            }
        }
        Ok((has_any && !self.has_suite_at_work(commit).await?).then_some(ci))
    }

    /// By name.
    pub(super) async fn checks_by_others(&self, commit: &ObjectId) -> Result<Vec<Listed>, Error> {
        let pages = self.pages::<Page>(self.checks_of(commit)).await?;
        let mut checks: Vec<_> = pages.into_iter().flat_map(|page| page.check_runs).collect();
        checks.retain(|check| self.is_another(check.app.as_ref()));
        checks.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(checks)
    }

    /// A job that waits for another has no check run yet. An app that runs nothing leaves its suite queued for ever.
    async fn has_suite_at_work(&self, commit: &ObjectId) -> Result<bool, Error> {
        let is_at_work = |suite: &Suite| {
            let has_ended = suite.status.as_deref() == Some("completed");
            self.is_another(suite.app.as_ref()) && suite.latest_check_runs_count > 0 && !has_ended
        };
        let call = Call::get(self.url(["commits", commit.as_str(), "check-suites"]));
        Ok(self.search(call, |page: Suites| page.check_suites.into_iter().find(is_at_work)).await?.is_some())
    }

    fn is_another(&self, app: Option<&Created>) -> bool {
        app.is_none_or(|app| app.id != self.github.app_id)
    }

    async fn find_check(&self, check: &Check<'_>) -> Result<Option<Listed>, Error> {
        let call = self.checks_of(check.head).with_query("check_name", &check.name).with_query("filter", "all");
        let is_ours = |listed: &Listed| listed.external_id.as_deref() == Some(check.external_id);
        self.search(call, |page: Page| page.check_runs.into_iter().find(is_ours)).await
    }

    fn checks_of(&self, commit: &ObjectId) -> Call {
        Call::get(self.url(["commits", commit.as_str(), "check-runs"]))
    }
}
