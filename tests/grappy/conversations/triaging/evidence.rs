//! What a triage reads: linked pull requests, their CI, and an index that follows the repository.

use super::*;
use crate::support::github::now;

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
    let bare = triage(&world, issue).summary;
    assert!(bare.contains("names no test") && !bare.contains("jenkins"), "{bare}");
    issue.comment(MAINTAINER, "/grappy reject");

    world.github.state().more_ci.is_granted = true;
    let full = triage(&world, issue).summary;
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
