//! What each wire format sends, and what it makes of a reply.

use super::*;

fn message(content: Value, stop_reason: &str, usage: Value) -> Response {
    respond(200, json!({ "type": "message", "content": content, "stop_reason": stop_reason, "usage": usage }))
}

fn fixed() -> Response {
    message(json!([{ "type": "text", "text": "Fixed." }]), "end_turn", Value::Null)
}

async fn completion(provider: &str, response: Response) -> Completion {
    let server = Server::start([response]).await;
    let slot = SlotConfig { cache_read_usd: "0.3".parse().ok(), ..priced(server.slot(provider)) };
    model(slot).complete(&prompt()).await.unwrap()
}

fn usage(input_tokens: u64, output_tokens: u64, micros: u64) -> Usage {
    Usage { input_tokens, output_tokens, cost: Some(Money::from_micros(micros)) }
}

#[tokio::test]
async fn a_prompt_is_posted_with_or_without_a_key_and_may_be_answered_whole() {
    let server = Server::start([fine(), fine()]).await;
    let completion = server.model("openai").complete(&prompt()).await.unwrap();
    assert_eq!((completion.text.as_str(), completion.finish), ("Fixed.", FinishReason::Complete));
    assert_eq!(completion.usage, Usage { input_tokens: 1000, output_tokens: 100, cost: None });
    let (_, headers, body) = server.last();
    assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
    let messages = json!([{ "role": "system", "content": "Fix it." }, { "role": "user", "content": "It is broken." }]);
    let usage = json!({ "include_usage": true });
    assert_eq!(
        body,
        json!({ "model": "coder:7b", "messages": messages, "max_tokens": 500, "stream": true, "stream_options": usage })
    );

    model(SlotConfig { key: Some("".into()), ..server.slot("openai") }).complete(&prompt()).await.unwrap();
    assert!(!server.last().1.contains_key("authorization"));
}

#[tokio::test]
async fn an_address_works_in_each_form_that_people_paste() {
    let classic = "/openai/deployments/mine/chat/completions?api-version=2024-10-21";
    for (provider, given, asked) in [
        ("openai", "/v1/?version=1", "/v1/chat/completions?version=1"),
        ("openai", "/v1/chat/completions", "/v1/chat/completions"),
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/gateway/v1/", "/gateway/v1/messages"),
        ("anthropic", "/v1/messages", "/v1/messages"),
        ("openai", "/v1/responses", "/v1/responses"),
        ("azure", "/", "/openai/v1/responses"),
        ("azure", "/openai", "/openai/v1/responses"),
        ("azure", "/openai/v1/chat/completions", "/openai/v1/chat/completions"),
        ("azure", "/gateway/openai/v1/?api-version=preview", "/gateway/openai/v1/responses?api-version=preview"),
        (
            "azure",
            "/openai/responses?api-version=2025-04-01-preview",
            "/openai/responses?api-version=2025-04-01-preview",
        ),
        ("azure", "?api-version=2024-10-21", classic),
        ("azure", "/openai/deployments/other/chat/completions?api-version=2024-10-21", classic),
    ] {
        let response = match provider {
            "anthropic" => fixed(),
            _ if asked.contains("/responses") => responded(json!({ "text": "Fixed." }), Value::Null),
            _ => fine(),
        };
        let server = Server::start([response]).await;
        let slot = slot(&format!("{provider}:mine"), &format!("{}{given}", server.url));
        model(SlotConfig { key: Some(KEY.into()), ..slot }).complete(&prompt()).await.unwrap();
        assert_eq!(server.last().0, asked);
    }
}

#[tokio::test]
async fn azure_takes_its_key_in_its_own_header_and_is_told_to_store_nothing() {
    let server = Server::start([responded(json!({ "text": "Fixed." }), Value::Null)]).await;
    server.model("azure").complete(&prompt()).await.unwrap();
    let (_, headers, body) = server.last();
    assert!(headers["api-key"] == KEY && !headers.contains_key("authorization"));
    let input = json!([{ "role": "user", "content": [{ "type": "input_text", "text": "It is broken." }] }]);
    let expected = json!({
        "model": "coder:7b", "instructions": "Fix it.", "input": input, "prompt_cache_options": { "mode": "explicit" },
        "max_output_tokens": 500, "store": false, "stream": true,
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn the_responses_api_is_asked_to_cache_the_stable_part_unless_the_model_refuses_that() {
    let message = "Unknown parameter: 'input[0].content[0].prompt_cache_breakpoint'.";
    let refusal = respond(400, json!({ "error": { "message": message } }));
    let server = Server::start([refusal, responded(json!({ "text": "Fixed." }), Value::Null)]).await;
    server.model("azure").complete(&Prompt { stable: "The source.".into(), ..prompt() }).await.unwrap();
    let [first, second] = &server.bodies()[..] else { panic!("two requests were due") };
    assert_eq!(first["input"][0]["content"][0]["prompt_cache_breakpoint"]["mode"], "explicit");
    assert_eq!(second["input"][0]["content"][0], json!({ "type": "input_text", "text": "The source." }));
    assert!(second.get("prompt_cache_options").is_none());
}

#[tokio::test]
async fn commentary_before_an_answer_is_no_part_of_it() {
    let said = |phase, text| json!({ "type": "message", "phase": phase, "content": [{ "text": text }] });
    let output = [said("commentary", "Perhaps this."), said("final_answer", "Fixed.")];
    assert_eq!(completion("azure", respond(200, json!({ "output": output }))).await.text, "Fixed.");
    assert_eq!(completion("azure", respond(200, json!({ "output": output[..1] }))).await.text, "Perhaps this.");
}

#[tokio::test]
async fn each_format_is_given_the_effort_in_its_own_field() {
    let answer = responded(json!({ "text": "Fixed." }), Value::Null);
    for (provider, response, field) in [
        ("openai", fine(), "/reasoning_effort"),
        ("azure", answer, "/reasoning/effort"),
        ("anthropic", fixed(), "/output_config/effort"),
    ] {
        let server = Server::start([response]).await;
        model(SlotConfig { effort: Some("low".into()), ..server.slot(provider) }).complete(&prompt()).await.unwrap();
        assert_eq!(server.last().2.pointer(field), Some(&json!("low")), "{provider}");
    }
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_the_stable_part_and_gets_no_empty_block() {
    let server = Server::start([fixed(), fixed()]).await;
    let model = server.model("anthropic");
    model.complete(&Prompt { stable: "The source.".into(), ..prompt() }).await.unwrap();
    let (_, headers, body) = server.last();
    assert!(headers["x-api-key"] == KEY && headers["anthropic-version"] == "2023-06-01");
    let stable = json!({ "type": "text", "text": "The source.", "cache_control": { "type": "ephemeral" } });
    let user = json!({ "type": "text", "text": "It is broken." });
    let messages = json!([{ "role": "user", "content": [stable, user] }]);
    assert_eq!(
        body,
        json!({ "model": "coder:7b", "max_tokens": 500, "system": "Fix it.", "messages": messages, "stream": true })
    );

    model.complete(&prompt()).await.unwrap();
    assert_eq!(server.last().2["messages"][0]["content"], json!([user]));
}

#[tokio::test]
async fn a_reply_says_how_it_ended() {
    let thought = json!({ "type": "thinking", "thinking": "hm" });
    let parts = || json!([thought, { "type": "text", "text": "a" }, { "type": "text", "text": "b" }]);
    let (chat, message) = (|message, end| chat(message, end, Value::Null), |text, end| message(text, end, Value::Null));
    for (provider, response, text, finish) in [
        ("openai", chat(json!({ "content": "half a" }), "length"), "half a", FinishReason::CutOff),
        ("openai", chat(json!({ "content": null }), "stop"), "", FinishReason::Complete),
        (
            "openai",
            chat(json!({ "content": null, "refusal": "I cannot." }), "stop"),
            "I cannot.",
            FinishReason::Declined,
        ),
        ("openai", chat(json!({ "content": parts(), "refusal": "" }), "stop"), "ab", FinishReason::Complete),
        ("openai", chat(Value::Null, "content_filter"), "", FinishReason::Declined),
        ("openai", chat(json!({ "content": "half" }), "content_filter: RECITATION"), "half", FinishReason::Declined),
        ("azure", responded(json!({ "text": "a" }), Value::Null), "a", FinishReason::Complete),
        ("azure", responded(json!({ "text": "a" }), json!("max_output_tokens")), "a", FinishReason::CutOff),
        ("azure", responded(json!({ "text": "a" }), json!("content_filter")), "a", FinishReason::Declined),
        ("azure", responded(json!({ "refusal": "I cannot." }), Value::Null), "I cannot.", FinishReason::Declined),
        ("anthropic", message(parts(), "end_turn"), "ab", FinishReason::Complete),
        ("anthropic", message(parts(), "max_tokens"), "ab", FinishReason::CutOff),
        ("anthropic", message(parts(), "a_reason_yet_to_come"), "ab", FinishReason::CutOff),
        ("anthropic", message(json!([]), "refusal"), "", FinishReason::Declined),
    ] {
        let completion = completion(provider, response).await;
        assert_eq!((completion.text.as_str(), completion.finish), (text, finish));
    }
}

#[tokio::test]
async fn cached_and_reasoning_tokens_are_each_charged_once_at_their_own_price() {
    let details = |completion_tokens: u64| {
        json!({
            "prompt_tokens": 1000, "completion_tokens": completion_tokens, "total_tokens": 1100,
            "prompt_tokens_details": { "cached_tokens": 600, "cache_write_tokens": 200 },
            "completion_tokens_details": { "reasoning_tokens": 70 },
        })
    };
    let apart = json!({
        "input_tokens": 200, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 200, "output_tokens": 100,
    });
    for (provider, response, reasoning_tokens) in [
        ("openai", chat(json!({}), "stop", details(100)), 70),
        ("openai", chat(json!({}), "stop", details(30)), 70),
        ("anthropic", message(json!([]), "end_turn", apart), 0),
    ] {
        let completion = completion(provider, response).await;
        assert_eq!(completion.usage, usage(1000, 100, 200 * 3 + 180 + 750 + 100 * 15));
        assert_eq!(completion.parts, UsageParts { cache_read_tokens: 600, cache_write_tokens: 200, reasoning_tokens });
    }
}

#[tokio::test]
async fn a_reported_cost_comes_before_the_set_prices() {
    let billed = chat(json!({ "content": "" }), "stop", json!({ "prompt_tokens": 9, "cost": 0.4 }));
    assert_eq!(completion("openai", billed).await.usage, usage(9, 0, 400_000));
}

#[tokio::test]
async fn a_gateways_fee_is_not_taken_for_the_cost_of_a_call_on_ones_own_key() {
    for (is_byok, upstream, micros) in
        [(true, json!(0.4), 420_000), (false, json!(0.02), 20_000), (true, Value::Null, 27)]
    {
        let details = json!({ "upstream_inference_cost": upstream });
        let reported = json!({ "prompt_tokens": 9, "cost": 0.02, "is_byok": is_byok, "cost_details": details });
        let billed = chat(json!({ "content": "" }), "stop", reported);
        assert_eq!(completion("openai", billed).await.usage, usage(9, 0, micros));
    }
}

#[tokio::test]
async fn usage_that_is_missing_is_estimated() {
    for reported in [Value::Null, json!({ "prompt_tokens": 0, "completion_tokens": 0, "cost": { "total": 1 } })] {
        let completion = completion("openai", chat(json!({ "content": "abcdef é" }), "stop", reported)).await;
        assert_eq!((completion.usage, completion.is_estimated), (usage(39, 4, 39 * 3 + 4 * 15), true));
    }
    let only_reasoning = completion("openai", chat(json!({ "content": null }), "length", Value::Null)).await;
    assert_eq!(only_reasoning.usage.output_tokens, 500);
}

#[test]
fn a_reservation_covers_a_token_for_each_byte_all_written_to_the_cache() {
    let model = model(priced(slot("openai:any", "http://localhost")));
    assert_eq!(model.reserve(&prompt()), usage(52, 500, 195 + 500 * 15));
}
