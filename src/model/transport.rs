//! HTTP for any wire format: bounded in time, in size and in retries.
//!
//! A reply is streamed so that no proxy takes a model that is thinking for a dead connection. It is read once it has ended.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, redirect};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::client::ModelConnection;
use super::error::{ModelError, ModelErrorKind, delay_in, quote, retry_after, with_retries};
use crate::run::{Code, Diagnostic};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub const MAX_REPLY_BYTES: usize = 4 << 20;

/// Each token of a stream comes in an envelope of a few hundred bytes.
const MAX_STREAM_BYTES: usize = 64 << 20;

/// Fields that a request can do without, by the start of their names. One that an endpoint refuses by name is not sent
/// there again.
const OPTIONAL_FIELDS: [&str; 4] = ["stream_options", "stream", "thinking", "prompt_cache"];

/// Makes a stream's events into the body that would have come whole. `None` if they stop short of the end.
pub type Assemble = fn(&[Value]) -> Option<Value>;

pub struct ModelTransport {
    client: Client,
    pub to: ModelConnection,
    /// For each of [`OPTIONAL_FIELDS`].
    is_refused: [AtomicBool; OPTIONAL_FIELDS.len()],
}

/// A whole response.
pub struct ModelResponse<'a> {
    pub status: StatusCode,
    /// Null if the body is not JSON.
    pub json: Value,
    body: String,
    retry_after: Option<Duration>,
    key: Option<&'a str>,
}

impl ModelTransport {
    pub fn new(connection: ModelConnection) -> Result<Self, Diagnostic> {
        // A redirect would turn the POST into a GET, or send the key and the repository's code somewhere else.
        let client = Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(redirect::Policy::none());
        let client = client.user_agent(concat!("grappy/", env!("CARGO_PKG_VERSION"))).build().map_err(|error| {
            let cause = format!("No HTTP client could be made for the model: {}.", root_cause(error));
            Diagnostic::new(Code::Infrastructure, cause, "Check the machine's CA certificates and proxy settings.")
        })?;
        Ok(Self { client, to: connection, is_refused: Default::default() })
    }

    pub fn key(&self) -> Option<&str> {
        self.to.key.as_ref().map(ExposeSecret::expose_secret)
    }

    /// The base with a path below it and its query kept. People also paste the URL with that path in it.
    pub fn below_base(&self, path: &str) -> Url {
        let mut url = self.to.url.clone();
        url.set_path(&format!("{}{path}", self.to.url.path().trim_end_matches('/').trim_end_matches(path)));
        url
    }

    /// `key_header` is a header's name, and what stands before the key in its value.
    pub fn post(&self, url: &Url, (key_header, scheme): (&str, &str), body: &Value) -> RequestBuilder {
        let request = self.client.post(url.clone()).timeout(self.to.deadline).json(body);
        match self.key() {
            Some(key) => request.header(key_header, format!("{scheme}{key}")),
            None => request,
        }
    }

    pub async fn call<T>(
        &self,
        request: impl Fn() -> RequestBuilder,
        assemble: Assemble,
        read: impl Fn(&ModelResponse) -> Result<T, ModelError>,
    ) -> Result<T, ModelError> {
        with_retries(self.to.first_wait, self.to.max_wait, || async {
            read(&self.exchange(request(), assemble).await?)
        })
        .await
    }

    /// Asks for a stream. The endpoint may answer whole all the same.
    pub async fn call_streamed<T>(
        &self,
        mut body: Value,
        request: impl Fn(&Value) -> RequestBuilder,
        assemble: Assemble,
        read: impl Fn(&ModelResponse) -> Result<T, ModelError>,
    ) -> Result<T, ModelError> {
        body["stream"] = true.into();
        let optional = || OPTIONAL_FIELDS.iter().zip(&self.is_refused);
        loop {
            let refused = optional().filter(|(_, refused)| refused.load(Ordering::Relaxed));
            refused.for_each(|(field, _)| remove_fields(&mut body, field));
            let error = match self.call(|| request(&body), assemble, &read).await {
                Err(error) if error.kind == ModelErrorKind::Request => error,
                result => return result,
            };
            let said = error.detail.to_lowercase();
            let is_named =
                |field| said.split(|it: char| !it.is_alphabetic() && it != '_').any(|word| word.starts_with(field));
            let is_sent = |field| body.as_object().into_iter().flatten().any(|(name, _)| name.starts_with(field));
            match optional().find(|(field, _)| is_sent(**field) && is_named(**field)) {
                Some((_, refused)) => refused.store(true, Ordering::Relaxed),
                None => return Err(error),
            }
        }
    }

    async fn exchange(&self, request: RequestBuilder, assemble: Assemble) -> Result<ModelResponse<'_>, ModelError> {
        let response = request.send().await.map_err(|error| self.failure(error))?;
        let (status, retry_after) = (response.status(), retry_after(response.headers(), Timestamp::now()));
        let media_type = response.headers().get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let limit = if media_type.starts_with(b"text/event-stream") { MAX_STREAM_BYTES } else { MAX_REPLY_BYTES };
        let mut body = String::from_utf8_lossy(&self.body(response, limit).await?).into_owned();
        // Servers label their answers wrongly, so the body says which it is.
        let json = match (serde_json::from_str(&body), events_in(&body)) {
            // Gemini puts its error in a list.
            (Ok(Value::Array(mut errors)), _) if errors.len() == 1 => errors.remove(0),
            (Ok(json), _) => json,
            (Err(_), events) if events.is_empty() => Value::Null,
            (Err(_), events) => {
                let json =
                    assemble(&events).ok_or_else(|| ModelErrorKind::Interrupted.because("its stream ended early"))?;
                body = json.get("error").filter(|error| !error.is_null()).unwrap_or(&json).to_string();
                json
            }
        };
        if body.len() > MAX_REPLY_BYTES {
            return Err(too_large(MAX_REPLY_BYTES));
        }
        Ok(ModelResponse { status, json, body, retry_after, key: self.key() })
    }

    async fn body(&self, mut response: Response, limit: usize) -> Result<Vec<u8>, ModelError> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failure(error))? {
            body.extend_from_slice(&chunk);
            if body.len() > limit {
                return Err(too_large(limit));
            }
        }
        Ok(body)
    }

    fn failure(&self, error: reqwest::Error) -> ModelError {
        if error.is_connect() {
            ModelErrorKind::Unreachable.because(root_cause(error))
        } else if error.is_timeout() {
            ModelErrorKind::TimedOut.because(format!("{} s", self.to.deadline.as_secs()))
        } else {
            ModelErrorKind::Interrupted.because(root_cause(error))
        }
    }
}

impl ModelResponse<'_> {
    /// The endpoint turned the request down, and so did not serve it.
    pub fn refusal(&self) -> ModelError {
        let error = self.json.get("error").unwrap_or(&self.json);
        let status = match self.status.is_success() {
            true => status_in(error),
            false => Some(self.status.as_u16()),
        };
        let detail = format!("HTTP {}: {}", status.unwrap_or(self.status.as_u16()), self.message(error));
        ModelError {
            kind: ModelErrorKind::of(status.unwrap_or(500), &self.body),
            detail,
            status,
            retry_after: self.retry_after.or_else(|| delay_in(&self.body)),
        }
    }

    /// The model failed with part of its reply written.
    pub fn abandoned(&self, error: &Value) -> ModelError {
        ModelErrorKind::Interrupted.because(self.message(error))
    }

    pub fn unreadable(&self) -> ModelError {
        ModelErrorKind::Unreadable.because(quote(&self.body, self.key))
    }

    fn message(&self, error: &Value) -> String {
        quote(error["message"].as_str().or(error.as_str()).unwrap_or(&self.body), self.key)
    }
}

fn remove_fields(value: &mut Value, prefix: &str) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !name.starts_with(prefix));
            fields.values_mut().for_each(|inner| remove_fields(inner, prefix));
        }
        Value::Array(items) => items.iter_mut().for_each(|inner| remove_fields(inner, prefix)),
        _ => {}
    }
}

/// The JSON in server-sent events. Their names repeat what the JSON says, and `[DONE]` is `true`.
fn events_in(stream: &str) -> Vec<Value> {
    let (mut events, mut data) = (Vec::new(), String::new());
    for line in stream.lines().chain([""]) {
        data.extend(line.strip_prefix("data:"));
        if line.is_empty() {
            events.extend(if data.trim() == "[DONE]" { Some(true.into()) } else { serde_json::from_str(&data).ok() });
            data.clear();
        }
    }
    events
}

/// Once 200 has been sent, a gateway puts the real status in the error's code, and a stream names it.
fn status_in(error: &Value) -> Option<u16> {
    let named = format!("{} {}", error["code"], error["type"]);
    let by_name = [("rate_limit", 429), ("too_many_requests", 429), ("overloaded", 529), ("invalid_", 400)];
    let number = error["code"].as_u64().and_then(|code| code.try_into().ok()).filter(|code| (400..600).contains(code));
    number.or_else(|| by_name.into_iter().find_map(|(name, status)| named.contains(name).then_some(status)))
}

fn too_large(limit: usize) -> ModelError {
    ModelErrorKind::Unreadable.because(format!("it passed the limit of {} MiB", limit >> 20))
}

/// Without the URL: it may hold credentials or name a private host, and causes are kept in proofs.
fn root_cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
