//! Signing in through the App, and what a person's token then reaches.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Query, State as Shares};
use axum::http::{HeaderMap, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use jiff::SignedDuration;
use reqwest::Url;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::api::{Answer, Request};
use super::auth::{Token, granted};
use super::shapes::{self, merged};
use super::state::{INSTALLATION_ID, now};
use super::{Shared, State, installations};

pub const CLIENT_ID: &str = "Iv23.client";
pub const CLIENT_SECRET: &str = "secret-of-the-client";

type Fields = BTreeMap<String, String>;

pub struct SignIns {
    /// Of the next tokens. `None` for an App that has opted out of expiry.
    pub token_seconds: Option<i64>,
    pub renewals: usize,
    /// By code: who agreed, and the query that they came with.
    codes: BTreeMap<String, (String, Fields)>,
    /// Each with its access token.
    refresh_tokens: BTreeMap<String, String>,
}

impl Default for SignIns {
    fn default() -> Self {
        Self { token_seconds: Some(8 * 3600), renewals: 0, codes: BTreeMap::new(), refresh_tokens: BTreeMap::new() }
    }
}

/// Whose token it is, if it was given at a sign-in.
pub fn holder(token: &str) -> Option<&str> {
    Some(token.strip_prefix("ghu_")?.split_once('_')?.0)
}

impl State {
    /// As under Applications in a person's settings.
    pub fn revoke_authorization(&mut self, login: &str) {
        let theirs = self.tokens.iter().map(|token| token.secret.clone()).filter(|it| holder(it) == Some(login));
        theirs.collect::<Vec<_>>().iter().for_each(|token| self.end_token(token));
    }

    pub fn live_tokens_of(&self, login: &str) -> Vec<String> {
        let live = self.tokens.iter().filter(|token| now() < token.expires_at && holder(&token.secret) == Some(login));
        live.map(|token| token.secret.clone()).collect()
    }

    /// It stays on the list of secrets that must not get out.
    fn end_token(&mut self, secret: &str) {
        self.tokens.iter_mut().filter(|token| token.secret == secret).for_each(|token| token.expires_at = now());
        self.sign_ins.refresh_tokens.retain(|_, access| access != secret);
    }

    fn grant(&mut self, login: &str) -> Value {
        let (secret, seconds) = (format!("ghu_{login}_{:030}", self.next_id()), self.sign_ins.token_seconds);
        let mut grant = json!({ "access_token": secret, "token_type": "bearer", "scope": "" });
        if let Some(seconds) = seconds {
            let refresh = format!("ghr_{:076}", self.next_id());
            let more =
                json!({ "expires_in": seconds, "refresh_token": refresh, "refresh_token_expires_in": 15_897_600 });
            grant = merged(grant, more);
            self.sign_ins.refresh_tokens.insert(refresh, secret.clone());
        }
        let expires_at = now() + SignedDuration::from_secs(seconds.unwrap_or(1 << 30));
        self.tokens.push(Token {
            secret,
            installation: INSTALLATION_ID,
            permissions: granted(),
            narrowed: true,
            expires_at,
        });
        grant
    }
}

pub fn pages() -> Router<Arc<Shared>> {
    let question = r#"<form method="post"><input id="login" name="login"><button id="authorize">Authorize</button>"#;
    Router::new()
        .route("/login/oauth/authorize", get(Html(question)).post(authorize))
        .route("/login/oauth/access_token", post(access_token))
}

/// Nobody's name stands for the button that declines.
async fn authorize(
    Shares(shared): Shares<Arc<Shared>>,
    Query(query): Query<Fields>,
    Form(form): Form<Fields>,
) -> Response {
    let mut state = shared.state();
    if query["client_id"] != CLIENT_ID || query["code_challenge_method"] != "S256" {
        return Answer::not_found().into_response();
    }
    let code = format!("code{}", state.next_id());
    let outcome = if form["login"].is_empty() { ("error", "access_denied") } else { ("code", &*code) };
    let back = Url::parse_with_params(&query["redirect_uri"], [outcome, ("state", &query["state"])]).unwrap();
    state.sign_ins.codes.insert(code, (form["login"].clone(), query));
    Redirect::to(back.as_str()).into_response()
}

async fn access_token(Shares(shared): Shares<Arc<Shared>>, headers: HeaderMap, Form(form): Form<Fields>) -> Response {
    let answer = exchange(&mut shared.state(), &form).unwrap_or_else(|error| json!({ "error": error }));
    match headers.get(header::ACCEPT).is_some_and(|kind| kind == "application/json") {
        true => Json(answer).into_response(),
        false => Form(answer).into_response(),
    }
}

fn exchange(state: &mut State, form: &Fields) -> Result<Value, &'static str> {
    if (&*form["client_id"], &*form["client_secret"]) != (CLIENT_ID, CLIENT_SECRET) {
        return Err("incorrect_client_credentials");
    }
    if form.get("grant_type").is_some_and(|kind| kind == "refresh_token") {
        let old = state.sign_ins.refresh_tokens.remove(&form["refresh_token"]).ok_or("bad_refresh_token")?;
        state.end_token(&old);
        state.sign_ins.renewals += 1;
        return Ok(state.grant(holder(&old).unwrap()));
    }
    let (login, asked) = state.sign_ins.codes.remove(&form["code"]).ok_or("bad_verification_code")?;
    if BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"])) != asked["code_challenge"] {
        return Err("bad_verification_code");
    }
    if form["redirect_uri"] == asked["redirect_uri"] { Ok(state.grant(&login)) } else { Err("redirect_uri_mismatch") }
}

pub fn delete_token(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}")));
    if request.headers[header::AUTHORIZATION] != basic || request.params["client_id"] != CLIENT_ID {
        return Err(Answer::not_found());
    }
    state.end_token(request.text("access_token")?);
    Ok(Answer::new(204, Value::Null))
}

fn role(state: &State, request: &Request) -> Result<Option<&'static str>, Answer> {
    Ok(state.roles.get(holder(request.bearer()).ok_or_else(Answer::forbidden)?).copied())
}

pub fn installations(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let has_role = role(state, request)?.is_some();
    let theirs = state.installations.iter().filter(|installation| has_role && installation.has_repository);
    let all: Vec<_> = theirs.map(|installation| shapes::installation(state, installation)).collect();
    let count = all.len();
    Ok(request.page(all, |page| json!({ "total_count": count, "installations": page })))
}

pub fn repositories(state: &mut State, request: &Request) -> Result<Answer, Answer> {
    let installation = installations::active(state, request.number("installation_id")?)?;
    let role = role(state, request)?.ok_or_else(Answer::not_found)?;
    let permissions = json!({ "pull": true, "push": !matches!(role, "read" | "triage"), "admin": role == "admin" });
    let all = installations::repositories_of(state, installation).into_iter();
    let all: Vec<_> = all.map(|repository| merged(repository, json!({ "permissions": permissions }))).collect();
    let count = all.len();
    Ok(request.page(all, |page| json!({ "total_count": count, "repositories": page })))
}
