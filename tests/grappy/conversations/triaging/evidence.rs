//! What a triage reads: linked pull requests, their CI, and an index that follows the repository.

use std::sync::{Arc, Mutex};

use axum::routing::post;
use axum::{Json, Router};

use super::*;
use crate::support::github::now;
use crate::support::loopback::Loopback;

const LOG: &str = "2026-01-01T00:00:00.1Z tests/test_cart.py::test_fine PASSED\n\
    2026-01-01T00:00:00.2Z \x1b[31mFAILED\x1b[0m tests/test_cart.py::\x1b[1mtest_logged\x1b[0m - assert 0\n";

#[test]
fn job_logs_and_statuses_are_read_once_they_are_granted_and_a_closed_pull_request_decides_no_route() {
    let world = shop();
    let issue = world.open_issue("Audio stutters", "See #2, and #99.");
    {
        let mut github = world.github.state();
        let pull = github.open_pull(STRANGER, "A try", &[("NOTES", Some("x"))]);
        github.fail_ci(pull, "", "Process completed with exit code 1.");
        github.more_ci.log = LOG.to_owned();
        github.more_ci.failed_status = Some("ci/jenkins");
    }
    let CheckRun { summary: bare, text, .. } = triage(&world, issue);
    let linked = fact(&text, "Linked");
    assert!(linked.contains("read access to `actions`") && linked.contains("read access to `statuses`"), "{linked}");
    assert!(bare.contains("names no test") && !bare.contains("jenkins"), "{bare}");
    issue.comment(MAINTAINER, "/grappy reject");

    world.github.state().more_ci.is_granted = true;
    let CheckRun { summary: full, text, .. } = triage(&world, issue);
    assert!(!text.contains("read access"), "{text}");
    assert!(full.contains("- `tests/test_cart.py::test_logged`") && full.contains("- `ci/jenkins`"), "{full}");
    assert!(!full.contains("test_fine"));
    issue.comment(MAINTAINER, "/grappy reject");

    world.github.state().close(2, MAINTAINER);
    let text = triage(&world, issue).text;
    assert!(fact(&text, "Class").contains("A sparse report"), "{text}");
    assert!(fact(&text, "Linked").contains("was closed unmerged. Checks: 1 passed, 2 failed."), "{text}");
}

#[test]
fn an_issue_is_found_as_it_was_edited_and_leaves_the_index_when_it_is_deleted() {
    let mut world = shop();
    world.settings.push(("GRAPPY_MODEL", String::new()));
    let earlier = world.open_issue("Audio stutters", "After a suspend.").number;
    world.github.state().close(earlier, MAINTAINER);
    let issue = world.open_issue(TITLE, REPORT);
    assert!(!fact(&triage(&world, issue).text, "Similar").contains("#1"));
    world.github.state().rewrite_issue(earlier, now(), TITLE, REPORT);
    assert!(fact(&triage(&world, issue).text, "Similar").contains("#1"));

    let mut deletion = world.github.state().close(earlier, MAINTAINER);
    deletion.payload["action"] = json!("deleted");
    world.deliver(&deletion);
    assert_eq!(world.query::<(String,)>("SELECT title FROM retrieval_passages WHERE shelf = 'issues'"), []);
}

#[test]
fn a_test_that_passes_or_does_not_parse_is_left_out_of_the_draft() {
    let world = diagnosing([json!({ "test": "def test_a(:\n" }), json!({ "test": TEST.replace("== 0", "== 499") })]);
    for why in ["does not parse", "passes already"] {
        let issue = world.open_issue(TITLE, REPORT);
        let check = triage(&world, issue);
        assert!(fact(&check.text, "Test").contains(why), "{}", check.text);
        assert!(draft(issue).contains("strictly") && !draft(issue).contains("def test"));
    }
}

#[test]
fn embeddings_ground_a_report_in_another_language_and_are_never_told_of_a_security_report() {
    let heard = Arc::new(Mutex::new(String::new()));
    let ear = Arc::clone(&heard);
    let embed = async move |Json(body): Json<Value>| {
        ear.lock().unwrap().push_str(&body.to_string());
        let meaning = |text: &str| if text.contains("ship free") || text.contains("Versand") { [1, 0] } else { [0, 1] };
        let texts = body["input"].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        Json(json!({ "data": Vec::from_iter(texts.map(|text| json!({ "embedding": meaning(text) }))) }))
    };
    let (endpoint, mut world) =
        (Loopback::serve(|_| Router::new().route("/embeddings", post(embed))), diagnosing([json!({})]));
    world.settings.extend([
        ("GRAPPY_EMBEDDINGS_URL", endpoint.url().to_owned()),
        ("GRAPPY_EMBEDDINGS_MODEL", "small".to_owned()),
        ("GRAPPY_EMBEDDINGS_FLOOR", "0.9".to_owned()),
    ]);
    assert_eq!(triage(&world, world.open_issue("Sicherheitslücke beim Versand", "")).title, HANDED_OVER);
    assert_eq!(*heard.lock().unwrap(), "");

    let issue = world.open_issue("Der Versand kostet bei genau 50 Dollar", "");
    let check = triage(&world, issue);
    assert!(fact(&check.text, "Suspects").contains("(0.05, and 1.00 by meaning)"), "{}", check.text);
    assert!(draft(issue).contains("shop/pricing.py:13-17"));
}

#[test]
fn a_long_thread_gives_the_model_its_telling_comments_and_the_reporters_traceback_first() {
    let world = diagnosing([json!({})]);
    let traceback = |line, name| {
        format!("Traceback (most recent call last):\r\n  File \"C:\\shop\\pricing.py\", line {line}, in {name}")
    };
    let issue = world.open_issue("It crashes", &traceback(15, "shipping"));
    issue.write("ann", &traceback(9, "discounted"));
    (0..120).for_each(|_| drop(issue.write("bob", "+1")));
    triage(&world, issue);
    let prompt = &world.model.calls()[0].user;
    assert!(prompt.contains("shop/pricing.py:15 in shipping\nshop/pricing.py:9 in discounted"), "{prompt}");
    assert!(prompt.contains("comment by ann") && !prompt.contains("comment by bob"), "{prompt}");
}
