//! Reads a plan or a review from a reply, in whatever form a model wrote it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::prompts::is_an_example;
use super::reply_actions::{EDIT, MARKUP, has_edits};
use crate::engine::{ModelReply, object_in, sentences, text_in};
use crate::patch;
use crate::pattern::pattern;
use crate::run::{FinishReason, ModelAnswer, Plan, Review, ReviewVerdict};

/// As a verdict, or as the one item in a list of concerns.
static NO_OBJECTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\A\W*(?:no[\s_-]?(?:concern|issue)s?|none|n/a|approved?|lgtm|ok)\W*\z"));

const MAX_CALLS: usize = 5;
const MAX_CALL_LEN: usize = 1000;

static PLAN_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i){MARKUP}(cause|step|done when)(?: ?[0-9]+)?[*`]*:[*`]*\s+(.+)")));
static KEEP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?ms)^[\s*_`>#-]*KEEP[*`]*:[*`]*\s*(.+)"));

/// The error says what is wrong with it, in Grappy's words alone.
pub fn plan(answer: &ModelReply) -> Result<Plan, String> {
    #[derive(Deserialize)]
    struct WrittenPlan {
        cause: Value,
        #[serde(default)]
        steps: Value,
        #[serde(default)]
        acceptance: Value,
    }
    let written: WrittenPlan = object_in(answer).ok_or(match answer.finish {
        FinishReason::Complete => "The reply holds no JSON object with a `cause`.",
        FinishReason::CutOff => "The reply was cut off at its length limit.",
        FinishReason::Declined => "The model, or its provider's filter, declined to answer.",
    })?;
    let cause = text_in(required(written.cause, "cause")?.into());
    if is_an_example(&cause) {
        return Err("It copies the example.".to_owned());
    }
    Ok(Plan {
        cause,
        steps: required(written.steps, "steps")?,
        acceptance: text_in(required(written.acceptance, "acceptance")?.into()),
    })
}

/// The lines that a coder writes before its first edit. Only the cause is needed.
pub fn plan_above_edits(reply: &str) -> Option<Plan> {
    let text = patch::without_thinking(reply);
    let above = &text[..EDIT.find(&text).map_or(text.len(), |edit| edit.start())];
    let field = |name: &str| {
        let lines = above.lines().filter_map(|line| PLAN_LINE.captures(line));
        let own = lines.filter(|found| found[1].eq_ignore_ascii_case(name) && !is_an_example(&found[2]));
        sentences(own.map(|found| found[2].to_owned()).collect())
    };
    let cause = field("cause").into_iter().next()?;
    Some(Plan { cause, steps: field("step"), acceptance: field("done when").join(" ") })
}

/// Why the coder leaves its patch as it is after a review.
pub fn reason_to_keep(reply: &str) -> Option<String> {
    let text = patch::without_thinking(reply);
    let reason =
        KEEP.captures(&text).filter(|_| !has_edits(reply))?[1].split_whitespace().collect::<Vec<_>>().join(" ");
    Some(text_in(reason.into()))
}

fn required(value: Value, field: &str) -> Result<Vec<String>, String> {
    Some(sentences(value)).filter(|all| !all.is_empty()).ok_or(format!("Its `{field}` is missing, empty or not text."))
}

/// A concern is not lost to the form that it came in.
pub fn review(answer: &ModelReply) -> ModelAnswer<Review> {
    #[derive(Deserialize)]
    struct WrittenReview {
        verdict: String,
        #[serde(default)]
        rationale: Value,
        #[serde(default)]
        concerns: Value,
    }
    let read = |written: WrittenReview| {
        let mut concerns = sentences(written.concerns);
        concerns.retain(|concern| !NO_OBJECTION.is_match(concern) && !is_an_example(concern));
        let mut reasons = [text_in(written.rationale)].into_iter().chain(concerns.first().cloned());
        let rationale = reasons.find(|text| !text.is_empty() && !is_an_example(text))?;
        if concerns.is_empty() && !NO_OBJECTION.is_match(&written.verdict) {
            concerns.push(rationale.clone());
        }
        // A listed concern stands, whatever the verdict says.
        let verdict = if concerns.is_empty() { ReviewVerdict::NoConcerns } else { ReviewVerdict::Concerns };
        Some(Review { verdict, rationale, concerns })
    };
    match object_in(answer).and_then(read) {
        Some(review) => ModelAnswer::Given { model: answer.model.clone(), answer: review },
        None => ModelAnswer::Missing { reason: "The model's review was not usable.".to_owned() },
    }
}

/// What a review says of the comparison of calls.
#[derive(Debug, Default, PartialEq)]
pub struct CallReview {
    /// Numbers of rows.
    pub unintended: BTreeSet<u32>,
    /// Further calls to compare.
    pub calls: Vec<String>,
}

pub fn call_review(answer: &ModelReply) -> CallReview {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\A\W*(?:row\W*)?([0-9]+)"));
    #[derive(Deserialize)]
    struct Written {
        #[serde(rename = "verdict")]
        _verdict: String,
        #[serde(default)]
        unintended: Value,
        #[serde(default)]
        calls: Value,
    }
    let Some(Written { unintended, calls, .. }) = object_in(answer) else { return CallReview::default() };
    let items = |value| if let Value::Array(items) = value { items } else { vec![value] };
    let row = |item: Value| NUMBER.captures(&item.to_string())?[1].parse().ok();
    let is_usable =
        |call: &String| (1..=MAX_CALL_LEN).contains(&call.len()) && !is_an_example(&call.replace('\n', "\\n"));
    let calls = items(calls).into_iter().filter_map(|call| Some(call.as_str()?.trim().to_owned()));
    CallReview {
        unintended: items(unintended).into_iter().filter_map(row).collect(),
        calls: calls.filter(is_usable).take(MAX_CALLS).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(text: &str) -> ModelReply {
        ModelReply {
            model: "openai:any".to_owned(),
            text: text.to_owned(),
            verbatim: None,
            finish: FinishReason::Complete,
        }
    }

    #[test]
    fn a_review_is_found_in_a_fence_after_a_draft() {
        let text = r#"{"verdict": "concerns", "rationale": "draft"}</think>Here {it} is:
            ```json
            {"verdict": "no_concerns", "rationale": "It handles {n} too."}
            ```"#;
        let review = review(&answer(text));
        assert_eq!(
            review.answer().map(|review| (review.verdict, &*review.rationale)),
            Some((ReviewVerdict::NoConcerns, "It handles {n} too."))
        );
    }

    #[test]
    fn rows_are_read_however_they_are_numbered_and_the_example_is_no_call() {
        let calls = r#"["f(1)", 7, "from package import function\nfunction(argument)"]"#;
        let text =
            format!(r#"{{"verdict": "concerns", "unintended": [1, "Row 3", {{"row": 4}}, "all"], "calls": {calls}}}"#);
        assert_eq!(
            call_review(&answer(&text)),
            CallReview { unintended: [1, 3, 4].into(), calls: vec!["f(1)".into()] }
        );
    }

    #[test]
    fn a_concern_stands_whatever_the_verdict_says() {
        let listed =
            review(&answer(r#"{"verdict": "no_concerns", "rationale": "Fine.", "concerns": ["Negative input."]}"#));
        assert_eq!(listed.answer().map(|review| review.verdict), Some(ReviewVerdict::Concerns));
        let unlisted = review(&answer(r#"{"verdict": "concerns", "rationale": "It hard-codes 5000."}"#));
        assert_eq!(unlisted.answer().map(|review| &review.concerns[..]), Some(&["It hard-codes 5000.".to_owned()][..]));
    }

    #[test]
    fn a_review_in_a_looser_form_keeps_its_concerns_and_gains_none() {
        let concerns = |text: &str| review(&answer(text)).answer().map(|review| review.concerns.join("|"));
        for text in [
            r#"{"verdict": "Concerns", "rationale": "Hm.", "concerns": "Refunds flip."}"#,
            r#"{"verdict": "concerns", "rationale": ["Hm."], "concerns": [{"line": 9, "text": "Refunds flip."}]}"#,
            r#"{"verdict": "concerns", "concerns": ["Refunds flip."]}"#,
            "{\"verdict\": \"request_changes\", \"rationale\": \"Refunds\nflip.\"}",
        ] {
            assert_eq!(concerns(text).as_deref(), Some("Refunds flip."), "{text}");
        }
        for text in [
            r#"{"verdict": "No concerns", "rationale": "Fine.", "concerns": null}"#,
            r#"{"verdict": "no_concerns", "rationale": "Fine.", "concerns": ["None."]}"#,
            r#"{"verdict": "approve", "rationale": "Fine.", "concerns": ["one sentence each"]}"#,
        ] {
            assert_eq!(concerns(text).as_deref(), Some(""), "{text}");
        }
        assert_eq!(concerns(r#"<thinking>{"verdict": "no_concerns", "rationale": "A draft."}</thinking>"#), None);
    }

    #[test]
    fn prose_or_a_cut_off_reply_is_missing() {
        assert!(review(&answer("Looks good to me.")).answer().is_none());
        assert!(
            review(&answer(r#"{"verdict": "no_concerns", "rationale": "two or three sentences"}"#)).answer().is_none()
        );
        let whole = r#"{"cause": "Off by one.", "steps": ["Use >=."], "acceptance": "It passes."}"#;
        assert!(plan(&answer(whole)).is_ok());
        assert!(plan(&ModelReply { finish: FinishReason::CutOff, ..answer(whole) }).unwrap_err().contains("cut off"));
    }

    #[test]
    fn a_plan_needs_its_three_parts_and_is_told_which_it_lacks() {
        let loose =
            plan(&answer(r#"{"cause": "Off by one.", "steps": "Use >=.", "acceptance": ["A.", "B."]}"#)).unwrap();
        assert_eq!((&loose.steps[..], &*loose.acceptance), (&["Use >=.".to_owned()][..], "A. B."));
        let nested = r#"{"cause": "Sign.", "steps": [{"step": 1, "change": "Add."}], "acceptance": "It passes."}"#;
        assert_eq!(plan(&answer(nested)).unwrap().steps, ["Add."]);
        for (text, fault) in [
            ("Use >=.", "no JSON object"),
            (include_str!("prompts/planner.md"), "copies the example"),
            (r#"{"cause": " ", "steps": ["Use >=."], "acceptance": "It passes."}"#, "`cause`"),
            (r#"{"cause": "Off by one.", "steps": [""], "acceptance": "It passes."}"#, "`steps`"),
            (r#"{"cause": "Off by one.", "steps": ["Use >=."]}"#, "`acceptance`"),
        ] {
            assert!(plan(&answer(text)).unwrap_err().contains(fault), "{text}");
        }
    }

    #[test]
    fn a_coders_plan_is_what_it_writes_above_its_edits() {
        let edit = "a.py\n<<<<<<< SEARCH\n=======\nSTEP: not a step\n>>>>>>> REPLACE\n";
        let plan =
            plan_above_edits(&format!("**Cause:** Off by one.\n- STEP 1: Use >=.\nDONE WHEN: 50 is free.\n{edit}"));
        assert_eq!(
            plan,
            Some(Plan { cause: "Off by one.".into(), steps: vec!["Use >=.".into()], acceptance: "50 is free.".into() })
        );
        for reply in [edit, include_str!("prompts/coder.md"), "<think>\nCAUSE: A draft.\n</think>\nHm."] {
            assert_eq!(plan_above_edits(reply), None, "{reply}");
        }
        assert_eq!(
            reason_to_keep("Hm.\n**KEEP:** Refunds never\nget here.").as_deref(),
            Some("Refunds never get here.")
        );
        assert_eq!(reason_to_keep(&format!("KEEP: the first hunk.\n{edit}")), None);
    }
}
