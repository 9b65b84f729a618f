//! The list of issues and pull requests, and the files of a pull request.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::{Answer, Request};
use super::shapes;
use super::state::State;

pub fn list_threads(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let asked = |name: &str, default| request.query.get(name).map_or(default, String::as_str);
    let since = request.query.get("since").map_or(Ok(Timestamp::MIN), |since| since.parse());
    let since = since.map_err(|_| Answer::invalid("since is not a time"))?;
    let mut issues: Vec<_> = state.issues.iter().filter(|(_, issue)| issue.updated_at >= since).collect();
    if asked("sort", "created") == "updated" {
        issues.sort_by_key(|(_, issue)| issue.updated_at);
    }
    if asked("direction", "desc") == "desc" {
        issues.reverse();
    }
    let threads = issues.into_iter().map(|(&number, _)| shapes::issue(state, number));
    let wanted = asked("state", "open");
    Ok(request.page(threads.filter(|thread| wanted == "all" || thread["state"] == wanted).collect(), Value::from))
}

/// Of the pull request's last commit.
pub fn list_files(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let number = request.number("pull_number")?;
    state.pulls.iter().find(|pull| pull.number == number).ok_or_else(Answer::not_found)?;
    let (head, url) = (state.head_of_pull(number), &state.web_url);
    let file = |path: &str| {
        let diff = state.git.read(&["diff-tree", "-p", &head, "--", path]);
        json!({
            "sha": head, "filename": path, "status": "modified", "additions": 1, "deletions": 1, "changes": 2,
            "blob_url": url, "raw_url": url, "contents_url": url, "patch": &diff[diff.find("@@").unwrap_or(0)..],
        })
    };
    let paths = state.git.read(&["diff-tree", "-r", "--name-only", "--no-commit-id", &head]);
    Ok(request.page(paths.lines().map(file).collect(), Value::from))
}
