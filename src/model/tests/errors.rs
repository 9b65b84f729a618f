//! What is retried, what is charged, and what the operator is told.

use super::super::error::{delay_in, retry_after, wait_after};
use super::super::transport::MAX_REPLY_BYTES;
use super::*;

fn later(status: u16, retry_after: &'static str) -> Response {
    let error = respond(status, json!({ "error": { "message": "Slow down." } }));
    ([("retry-after", retry_after)], error).into_response()
}

/// The error, and how many requests it took.
async fn failure(provider: &str, response: impl Fn() -> Response) -> (ModelError, usize) {
    let server = Server::start((0..10).map(|_| response())).await;
    (server.model(provider).complete(&prompt()).await.unwrap_err(), server.bodies().len())
}

fn said(error: &ModelError) -> String {
    let cause = error.explain("m", ModelSlot::Coder);
    format!("{} {}", cause.cause, cause.next_step.unwrap())
}

#[tokio::test]
async fn the_token_parameter_is_adapted_once_and_remembered_and_no_temperature_is_sent() {
    let unsupported = || respond(400, json!({ "error": { "param": "max_tokens", "message": "Unsupported." } }));
    let server = Server::start([unsupported(), fine(), fine()]).await;
    let model = server.model("openai");
    model.complete(&prompt()).await.unwrap();
    model.complete(&prompt()).await.unwrap();
    let limits = |body: &Value| (body["max_tokens"].as_u64(), body["max_completion_tokens"].as_u64());
    let sent: Vec<_> = server.bodies().iter().map(limits).collect();
    assert_eq!(sent, [(Some(500), None), (None, Some(500)), (None, Some(500))]);
    assert!(server.bodies().iter().all(|body| body.get("temperature").is_none()));

    let (error, requests) = failure("openai", unsupported).await;
    assert!(error.is_permanent() && requests == 2, "{error:?}");
}

#[tokio::test]
async fn passing_errors_are_retried() {
    let gateway = respond(200, json!({ "error": { "code": 502, "message": "Provider down." } }));
    let server = Server::start([respond(503, Value::Null), gateway, later(429, "0"), fine()]).await;
    assert_eq!(server.model("openai").complete(&prompt()).await.unwrap().text, "Fixed.");

    let overloaded = json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    let (error, requests) = failure("anthropic", || respond(529, overloaded.clone())).await;
    assert_eq!(said(&error), "The model m failed (HTTP 529: \"Overloaded\"). Try again later.");
    assert!(!error.is_permanent() && !error.charged() && requests == 4);
}

#[tokio::test]
async fn waiting_is_bounded_and_the_endpoints_word_is_kept() {
    for (status, wait, expected_requests) in [(429, "0", 4), (429, "3600", 1), (503, "3600", 1), (503, "0.001", 4)] {
        let (error, requests) = failure("openai", || later(status, wait)).await;
        assert!(error.is_permanent() && !error.charged() && requests == expected_requests, "{error:?}");
        assert_eq!(said(&error).contains("rate limit"), status == 429);
    }
    let (error, requests) =
        failure("openai", || ([("x-should-retry", "false")], later(503, "0")).into_response()).await;
    assert!(error.is_permanent() && requests == 1, "{error:?}");
    let (error, _) = failure("anthropic", || later(429, "0.002")).await;
    assert_eq!(wait_after(&error, Duration::from_secs(5)), Some(Duration::from_millis(2)));
}

#[tokio::test]
async fn geminis_delay_is_read_from_its_body_and_a_long_one_is_left_to_the_run() {
    let quota = |id| json!({ "violations": [{ "quotaId": format!("GenerateRequests{id}PerProjectPerModel") }] });
    let message = "You exceeded your current quota, please check your plan and billing details.";
    let limited =
        |id| json!([{ "error": { "code": 429, "message": message, "details": [quota(id), { "retryDelay": "37s" }] } }]);
    let (error, requests) = failure("openai", || respond(429, limited("PerMinute"))).await;
    assert_eq!((error.long_wait(Duration::ZERO), requests), (Some(Duration::from_secs(37)), 1));
    assert_eq!(failure("openai", || respond(429, limited("PerDay"))).await.0.kind, ModelErrorKind::Billing);
    assert_eq!(delay_in("Please try again in 494ms."), Some(Duration::from_millis(494)));
}

#[test]
fn retry_after_is_read_in_all_its_forms() {
    let now = "2026-01-05T10:00:00Z".parse().unwrap();
    let read = |headers: &[(&'static str, &str)]| {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        retry_after(&headers.collect(), now).map(|wait| wait.as_millis())
    };
    assert_eq!(read(&[("retry-after", "2")]), Some(2000));
    assert_eq!(read(&[("retry-after", "2"), ("retry-after-ms", "1500")]), Some(1500));
    assert_eq!(read(&[("retry-after", "Mon, 05 Jan 2026 10:00:30 GMT")]), Some(30_000));
    assert_eq!(read(&[("retry-after", "Mon, 05 Jan 2026 09:00:00 GMT")]), Some(0));
    assert_eq!([read(&[("retry-after", "-1")]), read(&[("retry-after", "soon")])], [None, None]);
}

#[tokio::test]
async fn lasting_errors_are_named_and_not_retried() {
    for (provider, status, error, cause) in [
        ("openai", 429, json!({ "type": "insufficient_quota", "code": "credit_balance_exhausted" }), "no credit"),
        ("openai", 200, json!({ "code": 402, "message": "Insufficient credits" }), "no credit"),
        ("openai", 401, json!({ "message": format!("Wrong key:\n{KEY}") }), "Wrong key: [redacted]"),
        ("openai", 404, json!("model not found"), "GRAPPY_CODER_MODEL_URL"),
        ("openai", 403, json!({ "code": 403, "metadata": { "flagged_input": "kill(pid)" } }), "content filter"),
        ("openai", 403, json!({ "message": "Not in your region." }), "denied access"),
        ("azure", 400, json!({ "code": "content_filter", "message": "Filtered." }), "content filter"),
        ("azure", 200, json!({ "code": "bio_policy", "message": "Flagged." }), "content filter"),
        ("anthropic", 429, json!({ "details": { "error_code": "enforced_spend_limit_reached" } }), "no credit"),
        ("anthropic", 400, json!({ "message": "Your credit balance is too low to access the API." }), "no credit"),
        ("anthropic", 400, json!({ "message": "prompt is too long: 9 tokens > 8 maximum" }), "too little context"),
    ] {
        let (error, requests) = failure(provider, || respond(status, json!({ "error": error }))).await;
        assert!(said(&error).contains(cause), "{error:?}");
        assert!(error.is_permanent() && !error.charged() && requests == 1, "{error:?}");
    }
}

#[test]
fn a_prompt_that_is_too_long_is_told_from_a_limit_that_is_too_high() {
    for (status, words, kind) in [
        (400, r#"{"code": "context_length_exceeded"}"#, ModelErrorKind::Overflow),
        (400, r#"{"type": "exceed_context_size_error"}"#, ModelErrorKind::Overflow),
        (
            400,
            "'max_tokens' is too large: 8000. This model's maximum context length is 8192 tokens",
            ModelErrorKind::Overflow,
        ),
        (400, "input length and `max_tokens` exceed context limit: 199000 + 8000 > 200000", ModelErrorKind::Overflow),
        (400, "The input token count (1196265) exceeds the maximum number of tokens allowed", ModelErrorKind::Overflow),
        (429, "Request too large for this model on tokens per min (TPM)", ModelErrorKind::Overflow),
        (413, "", ModelErrorKind::Overflow),
        (400, "max_tokens is too large: 8000. This model supports at most 4096", ModelErrorKind::LimitTooHigh),
        (400, "max_tokens: 8000 > 4096, which is the maximum allowed", ModelErrorKind::LimitTooHigh),
        (
            400,
            "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            ModelErrorKind::LimitMisnamed,
        ),
        (429, "Too many tokens per minute: reduce the prompt length or the maximum tokens", ModelErrorKind::RateLimit),
        (400, "This is not a chat model.", ModelErrorKind::Request),
    ] {
        assert_eq!(ModelErrorKind::of(status, words), kind, "{words}");
    }
}

#[tokio::test]
async fn a_prompt_that_ollama_cut_short_is_an_overflow() {
    let long = Prompt { user: "word ".repeat(5000), ..prompt() };
    for (server, kept, is_cut) in
        [("fp_ollama", 4096, true), ("fp_ollama", 2050, true), ("fp_ollama", 5020, false), ("fp_other", 4096, false)]
    {
        let choices = json!([{ "message": { "content": "Fixed." } }]);
        let body = json!({ "system_fingerprint": server, "choices": choices, "usage": { "prompt_tokens": kept } });
        let reply = Server::start([respond(200, body)]).await.model("openai").complete(&long).await;
        assert_eq!(reply.err().map(|error| error.kind), is_cut.then_some(ModelErrorKind::Overflow), "{server} {kept}");
    }
}

#[tokio::test]
async fn a_call_that_may_have_been_served_is_charged_and_not_sent_again() {
    let half = json!({ "choices": [{ "message": { "content": "half" }, "error": { "message": "Provider left." } }] });
    for (provider, body, cause) in [
        ("openai", "<html>Welcome</html>".to_owned(), "no completion (\"<html>Welcome"),
        ("anthropic", "{}".to_owned(), "no completion"),
        ("openai", json!({ "choices": [] }).to_string(), "no completion"),
        ("openai", half.to_string(), "Provider left."),
        ("openai", " ".repeat(MAX_REPLY_BYTES + 1), "limit of 4 MiB"),
    ] {
        let (error, requests) = failure(provider, || body.clone().into_response()).await;
        assert!(said(&error).contains(cause) && error.charged() && requests == 1, "{error:?}");
    }
    let silent = settings([(ModelSlot::Main, Server::start([]).await.slot("openai"))]);
    let model = main_model(&ModelConfig { deadline: Duration::from_millis(200), ..silent });
    let error = model.complete(&prompt()).await.unwrap_err();
    assert!(error.kind == ModelErrorKind::TimedOut && error.charged(), "{error:?}");
}

#[tokio::test]
async fn an_endpoint_that_is_down_costs_nothing() {
    let reserved = tokio::net::TcpSocket::new_v4().unwrap();
    reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = reserved.local_addr().unwrap();
    let model = model(slot("openai:any", &format!("http://user:hunter2@{address}/v1")));
    let error = model.complete(&prompt()).await.unwrap_err();
    assert!(said(&error).contains("cannot be reached (Connection refused"), "{error:?}");
    assert!(!said(&error).contains(&address.to_string()), "a cause is kept in proofs: {error:?}");
    assert!(!error.charged() && !error.is_permanent());
}
