//! OpenAI's Responses API.

use futures_util::future::BoxFuture;
use reqwest::Url;
use serde_json::{Value, json};

use crate::model::client::{ModelClient, Prompt, RawCompletion, ReportedUsage, billed, counted, tokens};
use crate::model::error::ModelError;
use crate::model::transport::{ModelResponse, ModelTransport};
use crate::run::{FinishReason, UsageParts};

pub struct ResponsesApi {
    pub transport: ModelTransport,
    pub url: Url,
    pub key_header: (&'static str, &'static str),
}

impl ModelClient for ResponsesApi {
    fn complete<'a>(&'a self, prompt: &'a Prompt) -> BoxFuture<'a, Result<RawCompletion, ModelError>> {
        // Left to itself, a newer model caches up to the end of the message, which no later call repeats, and bills for it.
        let explicit = json!({ "mode": "explicit" });
        let stable = json!({ "type": "input_text", "text": prompt.stable, "prompt_cache_breakpoint": explicit });
        let blocks = [stable, json!({ "type": "input_text", "text": prompt.user })];
        let content: Vec<_> = blocks.into_iter().filter(|block| block["text"] != "").collect();
        let mut body = json!({
            "model": self.transport.to.model,
            "instructions": prompt.system,
            "input": [{ "role": "user", "content": content }],
            "prompt_cache_options": explicit,
            "max_output_tokens": prompt.max_output_tokens,
            // Otherwise the provider keeps the prompt, with the repository's code, for later requests to refer to.
            "store": false,
        });
        if let Some(effort) = &self.transport.to.effort {
            body["reasoning"] = json!({ "effort": effort });
        }
        let request = |body: &Value| self.transport.post(&self.url, self.key_header, body);
        Box::pin(self.transport.call_streamed(body, request, assemble, read))
    }
}

/// The last event holds the whole response, though some gateways leave out of it what they have sent already.
fn assemble(events: &[Value]) -> Option<Value> {
    let is_end =
        |kind: &str| matches!(kind, "response.completed" | "response.incomplete" | "response.failed" | "error");
    let end = events.iter().find(|event| event["type"].as_str().is_some_and(is_end))?;
    let mut response = match end["type"] == "error" {
        true => json!({ "error": end.get("error").unwrap_or(end) }),
        false => end.get("response").filter(|response| response.is_object())?.clone(),
    };
    if !has_output(&response) {
        let stage =
            if response["error"].is_null() { "response.output_item.done" } else { "response.output_item.added" };
        response["output"] =
            events.iter().filter(|event| event["type"] == stage).map(|it| it["item"].clone()).collect();
    }
    Some(response)
}

fn has_output(response: &Value) -> bool {
    !response["output"][0].is_null()
}

fn read(response: &ModelResponse) -> Result<RawCompletion, ModelError> {
    let (body, error) = (&response.json, &response.json["error"]);
    if !response.status.is_success() || !error.is_null() {
        return Err(if has_output(body) { response.abandoned(error) } else { response.refusal() });
    }
    let items = body["output"].as_array().ok_or_else(|| response.unreadable())?;
    // Commentary is what a model says on its way to the answer, and may hold a draft of it.
    let has_answer = items.iter().any(|item| item["phase"] == "final_answer");
    let messages = items.iter().filter(|it| it["type"] == "message" && !(has_answer && it["phase"] == "commentary"));
    let parts: Vec<&Value> = messages.filter_map(|message| message["content"].as_array()).flatten().collect();
    let all = |field: &str| parts.iter().filter_map(|part| part[field].as_str()).collect::<Vec<_>>().join("\n");
    let (text, refusal) = (all("text"), all("refusal"));
    let finish = match (body["status"].as_str(), body["incomplete_details"]["reason"].as_str()) {
        (_, reason) if reason == Some("content_filter") || !refusal.is_empty() => FinishReason::Declined,
        (None | Some("completed"), None) => FinishReason::Complete,
        _ => FinishReason::CutOff,
    };
    Ok(RawCompletion {
        text: if refusal.is_empty() { text } else { refusal },
        finish,
        reported: reported(&body["usage"]),
    })
}

fn reported(usage: &Value) -> ReportedUsage {
    ReportedUsage {
        input_tokens: counted([tokens(&usage["input_tokens"])]),
        output_tokens: counted([tokens(&usage["output_tokens"])]),
        parts: UsageParts {
            cache_read_tokens: tokens(&usage["input_tokens_details"]["cached_tokens"]),
            cache_write_tokens: tokens(&usage["input_tokens_details"]["cache_write_tokens"]),
            reasoning_tokens: tokens(&usage["output_tokens_details"]["reasoning_tokens"]),
        },
        cost: billed(usage),
    }
}
