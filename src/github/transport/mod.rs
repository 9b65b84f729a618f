//! One request and its answer: inside the rate limits, and conditional where it can be.

mod cache;
mod call;
mod limits;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::{self, Response};
use jiff::Timestamp;
use jsonwebtoken::EncodingKey;
use octocrab::Octocrab;
use reqwest::header::{self, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;

pub use self::cache::Cache;
pub use self::call::{Call, joined};
use self::limits::{Allowance, Kind, date_of, requests_left};
use super::tokens::Token;
use super::{Error, locked};
use crate::run::Cause;
use crate::telemetry::metrics;

/// GitHub itself gives up on a request after ten seconds.
const TIMEOUT: Duration = Duration::from_secs(30);
const API_VERSION: &str = "2022-11-28";

pub struct Transport {
    api_url: Url,
    client: Octocrab,
    /// By installation. The App has one of its own.
    allowances: Mutex<HashMap<Option<u64>, Allowance>>,
}

pub struct Answer<T> {
    pub value: T,
    pub next_page: Option<Call>,
    /// By GitHub's clock.
    pub at: Timestamp,
}

#[derive(Clone, Copy)]
pub enum Caller<'a> {
    App,
    Installation(&'a Token),
}

impl Transport {
    /// Without an App's id and key, it can only create an App.
    pub fn new(api_url: Url, app: Option<(u64, EncodingKey)>) -> Result<Self, Cause> {
        let mut builder = Octocrab::builder()
            .add_header(header::USER_AGENT, concat!("grappy/", env!("CARGO_PKG_VERSION")).to_owned())
            .add_header(header::ACCEPT, "application/vnd.github+json".to_owned())
            .add_header(HeaderName::from_static("x-github-api-version"), API_VERSION.to_owned());
        if let Some((id, key)) = app {
            builder = builder.app(id.into(), key);
        }
        // Given the whole address, octocrab would put its path before that of GraphQL.
        let client = builder
            .base_uri(api_url.origin().ascii_serialization())
            .and_then(|builder| builder.build())
            .map_err(|error| {
                let hint = "Check GRAPPY_GITHUB_API_URL, and that this machine has CA certificates.";
                Cause::new(format!("The client for GitHub cannot be set up: {}.", root_cause(&error)), hint)
            })?;
        Ok(Self { api_url, client, allowances: Mutex::default() })
    }

    pub fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        joined(&self.api_url, segments)
    }

    /// On Enterprise Server it is beside `/api/v3`, and elsewhere at the root.
    pub fn graphql_url(&self) -> Url {
        let mut url = self.api_url.clone();
        url.set_path(&format!("{}/graphql", self.api_url.path().trim_end_matches('/').trim_end_matches("/v3")));
        url
    }

    pub async fn send<T: DeserializeOwned>(&self, caller: Caller<'_>, call: &Call) -> Result<Answer<T>, Error> {
        let (token, is_read) = (caller.token(), call.method == Method::GET);
        let cache = token.filter(|_| is_read).map(|token| &token.cache);
        let (tag, earlier) = cache.and_then(|cache| cache.get(&call.url)).unzip();
        let mut response = self.within_limits(token, call, tag).await?;
        if let Some(moved) = self.moved(call, &response) {
            response = self.within_limits(token, &moved, None).await?;
        }
        let at = date_of(response.headers()).unwrap_or_else(Timestamp::now);
        let response = match (response.status(), earlier) {
            (StatusCode::NOT_MODIFIED, Some(earlier)) => earlier,
            (status, _) if status.is_success() => Arc::new(response),
            (status, _) => return Err(Error::from_answer(call.name(), status, response.body())),
        };
        let value = serde_json::from_str(response.body()).map_err(|error| call.unavailable(error))?;
        let next_page = call.next_page(response.headers());
        if let Some(cache) = cache {
            cache.keep(&call.url, &response, next_page.is_none());
        }
        Ok(Answer { value, next_page, at })
    }

    /// A write to a repository's former name did nothing, and octocrab follows only reads.
    fn moved(&self, call: &Call, response: &Response<String>) -> Option<Call> {
        let url = call.url.join(response.headers().get(header::LOCATION)?.to_str().ok()?).ok()?;
        let is_moved = response.status() == StatusCode::TEMPORARY_REDIRECT && url.origin() == self.api_url.origin();
        is_moved.then(|| Call { url, ..call.clone() })
    }

    async fn within_limits(
        &self,
        token: Option<&Token>,
        call: &Call,
        tag: Option<HeaderValue>,
    ) -> Result<Response<String>, Error> {
        let kind = match token {
            Some(token) if token.is_for_polling() => Kind::Poll,
            Some(_) if call.method != Method::GET => Kind::Write,
            _ => Kind::Read,
        };
        let delay = self.allowance(token, |allowance| allowance.admit(kind, Timestamp::now()));
        tokio::time::sleep(delay.map_err(|wait| Error::RateLimited { wait })?).await;
        let response = tokio::time::timeout(TIMEOUT, self.exchange(token, call, tag))
            .await
            .map_err(|_| call.unavailable(format!("nothing came in {} seconds", TIMEOUT.as_secs())))?
            .map_err(|error| call.unavailable(root_cause(&error)))?;
        let (status, headers, body) = (response.status(), response.headers(), response.body());
        let wait = self.allowance(token, |allowance| allowance.note(status, headers, body, Timestamp::now()));
        metrics::github_answered(status.as_u16(), wait.is_some());
        if let Some((requests, until)) = requests_left(headers) {
            metrics::github_allows(token.map(|token| token.installation_id), requests, until);
        }
        wait.map_or(Ok(response), |wait| Err(Error::RateLimited { wait }))
    }

    fn allowance<T>(&self, token: Option<&Token>, act: impl FnOnce(&mut Allowance) -> T) -> T {
        act(locked(&self.allowances).entry(token.map(|token| token.installation_id)).or_default())
    }

    async fn exchange(
        &self,
        token: Option<&Token>,
        call: &Call,
        tag: Option<HeaderValue>,
    ) -> octocrab::Result<Response<String>> {
        let client = match token {
            None => self.client.clone(),
            Some(token) => self.client.user_access_token(token.secret.clone())?,
        };
        let request = http::Request::builder().method(call.method.clone()).uri(call.url.as_str());
        let mut request = client.build_request(request, call.body.as_ref())?;
        request.headers_mut().extend(tag.map(|tag| (header::IF_NONE_MATCH, tag)));
        let (head, body) = client.execute(request).await?.into_parts();
        Ok(Response::from_parts(head, client.body_to_string(Response::new(body)).await?))
    }
}

impl<'a> Caller<'a> {
    fn token(self) -> Option<&'a Token> {
        match self {
            Self::App => None,
            Self::Installation(token) => Some(token),
        }
    }
}

/// octocrab's own messages hold a backtrace and repeat their source.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
