//! What the providers' programs talk to: the streamed forms of Messages, Responses and Gemini's API.
//!
//! It is their proxy too, so a request for any other host ends here, on the record.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::loopback::Loopback;
use crate::support::model::{MODEL_KEY, Reply};

pub const REPLY_TOKENS: u32 = 200;

pub struct StandIn {
    server: Loopback,
    shared: Arc<Shared>,
}

struct Shared {
    replies: Mutex<std::vec::IntoIter<Reply>>,
    requests: Mutex<Vec<Value>>,
    strays: Mutex<Vec<String>>,
}

impl StandIn {
    /// It gives these replies in order, and after them refuses.
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(Vec::from_iter(replies).into_iter());
        let shared = Arc::new(Shared { replies, requests: Mutex::default(), strays: Mutex::default() });
        let routes = Router::new().fallback(answer).with_state(Arc::clone(&shared));
        Self { server: Loopback::serve(|_| routes), shared }
    }

    pub fn settings(&self, provider: &str) -> [(&'static str, String); 7] {
        let url = self.server.url();
        [
            ("GRAPPY_MODEL", format!("{provider}:stand-in")),
            ("GRAPPY_MODEL_URL", url.to_owned()),
            ("GRAPPY_MODEL_KEY", MODEL_KEY.to_owned()),
            ("GRAPPY_ALLOW_MODEL_CLI", "true".to_owned()),
            ("HTTPS_PROXY", url.to_owned()),
            ("HTTP_PROXY", url.to_owned()),
            ("NO_PROXY", "127.0.0.1".to_owned()),
        ]
    }

    pub fn requests(&self) -> Vec<Value> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// What was asked of other hosts.
    pub fn strays(&self) -> Vec<String> {
        self.shared.strays.lock().unwrap().clone()
    }
}

async fn answer(State(shared): State<Arc<Shared>>, method: Method, uri: Uri, sent: HeaderMap, body: Bytes) -> Response {
    if uri.host().is_some() {
        shared.strays.lock().unwrap().push(uri.to_string());
        return StatusCode::FORBIDDEN.into_response();
    }
    let events: fn(&str, bool) -> Vec<Value> = match uri.path() {
        _ if method != Method::POST => return StatusCode::NOT_FOUND.into_response(),
        "/v1/messages" => messages,
        "/responses" => responses,
        "/v1beta/models/stand-in:streamGenerateContent" => generated_content,
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    shared.requests.lock().unwrap().push(serde_json::from_slice(&body).unwrap());
    let has_key = sent.values().any(|value| value.as_bytes().ends_with(MODEL_KEY.as_bytes()));
    let reply = shared.replies.lock().unwrap().next().filter(|_| has_key);
    match reply.unwrap_or(Reply::error(400, "invalid_request_error", "No key was sent, or no reply is left.")) {
        Reply::Completion { text, finish_reason, .. } => {
            let framed = |event: &Value| match event["type"].as_str() {
                Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
                None => format!("data: {event}\n\n"),
            };
            let stream: String = events(&text, finish_reason == "length").iter().map(framed).collect();
            ([(header::CONTENT_TYPE, "text/event-stream")], stream).into_response()
        }
        Reply::Error { status, body } => (StatusCode::from_u16(status).unwrap(), Json(body)).into_response(),
        Reply::Silence => std::future::pending().await,
        Reply::Held(..) => unreachable!("only the scripted model holds replies"),
    }
}

// Each reports 1000 tokens in, 600 of them cached, and 100 out. Gemini CLI shows a cut only by the count, so there
// that is the limit.

fn messages(text: &str, is_cut_off: bool) -> Vec<Value> {
    let usage = json!({ "input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 1 });
    let message = json!({ "id": "m", "role": "assistant", "model": "stand-in", "content": [], "usage": usage });
    let stop_reason = if is_cut_off { "max_tokens" } else { "end_turn" };
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": text } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "output_tokens": 100 } }),
        json!({ "type": "message_stop" }),
    ]
}

fn responses(text: &str, is_cut_off: bool) -> Vec<Value> {
    let message =
        json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] });
    let usage = json!({
        "input_tokens": 1000, "input_tokens_details": { "cached_tokens": 600 }, "output_tokens": 100, "total_tokens": 1100,
    });
    let (end, details) = match is_cut_off {
        true => ("response.incomplete", json!({ "reason": "max_output_tokens" })),
        false => ("response.completed", Value::Null),
    };
    vec![
        json!({ "type": "response.created", "response": { "id": "r" } }),
        json!({ "type": "response.output_item.done", "item": message }),
        json!({ "type": end, "response": { "id": "r", "usage": usage, "incomplete_details": details } }),
    ]
}

fn generated_content(text: &str, is_cut_off: bool) -> Vec<Value> {
    let content = json!({ "role": "model", "parts": [{ "text": text }] });
    let (finish, written) = if is_cut_off { ("MAX_TOKENS", REPLY_TOKENS) } else { ("STOP", 100) };
    vec![json!({
        "candidates": [{ "content": content, "finishReason": finish }],
        "usageMetadata": { "promptTokenCount": 1000, "cachedContentTokenCount": 600, "candidatesTokenCount": written },
    })]
}
