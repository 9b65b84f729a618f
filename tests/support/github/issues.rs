//! Comments and reactions.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::{Answer, Request, at_most};
use super::state::{BOT, Issue, State, now};
use super::{Gone, shapes, triage};

fn comment_index(state: &State, request: &Request) -> Result<usize, Answer> {
    let id = request.number("comment_id")?;
    state.comments.iter().position(|comment| comment.id == id).ok_or_else(Answer::not_found)
}

/// The issue or pull request that a request is about.
pub fn thread<'a>(state: &'a State, request: &Request) -> Result<&'a Issue, Answer> {
    let number = if request.params.contains_key("comment_id") {
        state.comments[comment_index(state, request)?].issue
    } else {
        request.number("issue_number")?
    };
    match state.gone.get(&number) {
        Some(Gone::Deleted) => Err(Answer::error(410, "This issue was deleted")),
        Some(_) => Err(Answer::not_found()),
        None => state.issues.get(&number).ok_or_else(Answer::not_found),
    }
}

fn body(request: &Request) -> Result<&str, Answer> {
    let body = request.text("body")?;
    at_most(65_536, "body", body.chars().count()).map(|()| body)
}

pub fn get(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let number = request.number("issue_number")?;
    if state.gone.get(&number) == Some(&Gone::InSight) {
        let elsewhere = json!({ "repository_url": format!("{}/repos/acme/elsewhere", state.web_url) });
        return Ok(Answer::new(200, shapes::merged(shapes::issue(state, number), elsewhere)));
    }
    thread(state, request)?;
    Ok(Answer::new(200, shapes::issue(state, number)))
}

pub fn create(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    if !state.has_issues {
        return Err(Answer::error(410, "Issues has been disabled in this repository."));
    }
    let title = request.text("title")?;
    at_most(256, "title", title.chars().count())?;
    let number = state.open_issue(title, request.body["body"].as_str().unwrap_or_default());
    state.issues.entry(number).and_modify(|issue| issue.author = triage::author(request).to_owned());
    Ok(Answer::new(201, shapes::issue(state, number)))
}

pub fn get_comment(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    Ok(Answer::new(200, shapes::comment(state, &state.comments[comment_index(state, request)?])))
}

pub fn list_comments(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    thread(state, request)?;
    page_of_comments(state, request, Some(request.number("issue_number")?))
}

pub fn list_all_comments(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    page_of_comments(state, request, None)
}

fn page_of_comments(state: &State, request: &Request, issue: Option<u64>) -> Result<Answer, Answer> {
    let since = request.query.get("since").map_or(Ok(Timestamp::MIN), |since| since.parse());
    let since = since.map_err(|_| Answer::invalid("since is not a time"))?;
    let comments = state.comments.iter().filter(|comment| issue.is_none_or(|issue| issue == comment.issue));
    let comments = comments.filter(|comment| comment.updated_at >= since);
    Ok(request.page(comments.map(|comment| shapes::comment(state, comment)).collect(), Value::from))
}

pub fn create_comment(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let comment = state.add_comment(request.number("issue_number")?, triage::author(request), body(request)?);
    Ok(Answer::new(201, shapes::comment(state, &comment)))
}

pub fn update_comment(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let index = comment_index(state, request)?;
    let comment = &mut state.comments[index];
    (comment.body, comment.updated_at) = (body(request)?.to_owned(), now());
    Ok(Answer::new(200, shapes::comment(state, &state.comments[index])))
}

pub fn react(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let (index, content) = (comment_index(state, request)?, request.text("content")?.to_owned());
    let user = shapes::user(state, BOT);
    let reaction = json!({ "id": 1, "node_id": "R_1", "user": user, "content": content, "created_at": now() });
    let reactions = &mut state.comments[index].reactions;
    if reactions.contains(&content) {
        return Ok(Answer::new(200, reaction));
    }
    reactions.push(content);
    Ok(Answer::new(201, reaction))
}

pub fn add_labels(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let names = request.body["labels"].as_array().ok_or_else(|| Answer::invalid("labels is missing"))?;
    let names: Vec<_> = names.iter().filter_map(Value::as_str).collect();
    state.labels.entry(request.number("issue_number")?).or_default().extend(names.iter().map(|name| name.to_string()));
    Ok(Answer::new(200, names.iter().map(|name| triage::label(state, name)).collect()))
}
