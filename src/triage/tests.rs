//! The order of the routes and the three checks are safety tests.

use super::*;
use crate::run::sample::object;
use crate::run::{Citation, Diagnosis, FailedCheck, Hit, LinkedPull, Provenance, PullStage, Remark, Retrieval, Route};

const REPORT: &str = "The shop promises free shipping on orders of $50 or more, but a cart of exactly $50.00 is \
    charged $4.99 for it, as I found today.";

fn issue(body: &str) -> Dossier {
    Dossier { title: "Shipping".into(), body: body.into(), is_open: true, ..Dossier::default() }
}

fn remark(author: &str, body: &str) -> Remark {
    Remark { author: author.into(), body: body.into() }
}

fn pull(failed: Vec<FailedCheck>) -> LinkedPull {
    let (head, passed) = (object('b'), vec!["lint".into()]);
    LinkedPull {
        number: 2,
        title: "Mend it".into(),
        state: PullStage::Open,
        head,
        passed,
        failed,
        has_checks_at_work: false,
    }
}

fn failed(output: &str, annotation: &str) -> FailedCheck {
    FailedCheck { name: "tests".into(), output: output.into(), annotations: vec![annotation.into()] }
}

#[test]
fn each_route_wins_over_all_that_come_after_it() {
    type Addition = fn(&mut Dossier);
    let additions: [(Route, Addition); 5] = [
        (Route::Sparse, |it| it.body = "Broken.".into()),
        (Route::FailingCi, |it| it.pulls.push(pull(vec![failed("", "")]))),
        (Route::ConflictingEvidence, |it| it.labels = vec!["Type: Bug".into(), "invalid".into()]),
        (Route::DataLoss, |it| it.title = "It wiped my files".into()),
        (Route::Security, |it| it.comments.push(remark("ann", "An XSS."))),
    ];
    let mut dossier = issue(REPORT);
    assert_eq!(route(&dossier).0, Route::Ordinary);
    for (expected, add) in additions {
        add(&mut dossier);
        assert_eq!(route(&dossier).0, expected);
    }
}

#[test]
fn risk_is_found_in_the_words_that_people_use() {
    let cases = [
        ("See CVE-2024-12345", Route::Security),
        ("The password is logged at start", Route::Security),
        ("I can open another user's cart", Route::Security),
        ("One can bypass the login", Route::Security),
        ("Not a security issue, just SQL injection", Route::Security),
        ("After the upgrade the records were silently lost", Route::DataLoss),
        ("sync deletes all my files", Route::DataLoss),
        ("<!-- Do not report a security vulnerability here -->", Route::Ordinary),
        ("- [x] This is not a security vulnerability", Route::Ordinary),
        ("The source forces DOS line endings", Route::Ordinary),
    ];
    for (words, expected) in cases {
        assert_eq!(route(&issue(&format!("{REPORT}\n{words}"))).0, expected, "{words}");
    }
}

#[test]
fn evidence_conflicts_between_two_people_or_with_the_checks() {
    let said = |comments: [Remark; 2]| route(&Dossier { comments: comments.into(), ..issue(REPORT) }).0;
    let denial = remark("ann", "I can’t reproduce this.");
    assert_eq!(said([denial.clone(), remark("bob", "Same here.")]), Route::ConflictingEvidence);
    assert_eq!(said([denial, remark("ann", "Now I can reproduce it.")]), Route::Ordinary);
    let green = Dossier { pulls: vec![pull(Vec::new())], ..issue("CI is failing on #2") };
    assert_eq!(route(&green).0, Route::ConflictingEvidence);
}

#[test]
fn only_failing_tests_are_named() {
    let output = "t/a.py::test_ok PASSED\r\nFAILED t/a.py::TestA::test_b[x y] - assert 0\r\nt/a.py::test_c FAILED";
    let dossier = Dossier { pulls: vec![pull(vec![failed(output, "t/b.py::test_d\nassert 0")])], ..issue("") };
    assert_eq!(failing_ci(&dossier)[0].tests, ["t/a.py::TestA::test_b[x y]", "t/a.py::test_c", "t/b.py::test_d"]);
}

#[test]
fn a_test_is_named_from_a_coloured_log_and_in_the_form_of_unittest() {
    let log = "2026-01-01T00:00:00Z \x1b[31mFAILED\x1b[0m t/a.py::\x1b[1mtest_b\x1b[0m - x\nFAIL: test_c (t.a.Cart)";
    let dossier = Dossier { pulls: vec![pull(vec![failed(log, "")])], ..issue("") };
    assert_eq!(failing_ci(&dossier)[0].tests, ["t/a.py::test_b", "test_c (t.a.Cart)"]);
}

/// Grounded, low risk and permitted, after a change to a sound diagnosis.
fn checked(dossier: &Dossier, change: impl FnOnce(&mut Diagnosis)) -> [bool; 3] {
    let text = "The limit is\n    compared with `>`.";
    let hit = |number, clears_floor| Hit {
        from: Provenance::Issue { number },
        title: String::new(),
        text: text.into(),
        relevance: 0.5,
        similarity: None,
        in_traceback: false,
        clears_floor,
    };
    let retrieval = Retrieval { hits: vec![hit(3, true), hit(4, false)], notes: Vec::new() };
    let mut diagnosis = Diagnosis {
        cause: "The comparison is strict.".into(),
        citations: vec![cite("#3", "limit is compared with")],
        labels: vec!["bug".into()],
        risk: "none".into(),
        ..Diagnosis::default()
    };
    change(&mut diagnosis);
    let checks = check(dossier, &retrieval, Some(&diagnosis));
    assert_eq!(checks.faults.is_empty(), checks.all_hold());
    [checks.grounded, checks.low_risk, checks.permitted]
}

fn cite(source: &str, quote: &str) -> Citation {
    Citation { source: source.into(), quote: quote.into() }
}

#[test]
fn one_false_citation_among_true_ones_is_not_grounded() {
    assert_eq!(checked(&issue(REPORT), |_| {}), [true; 3]);
    assert_eq!(checked(&issue(REPORT), |it| it.citations.clear()), [false, true, true]);
    let quote = "limit is compared with";
    for bad in [cite("#9", quote), cite("#4", quote), cite("#3", "limit is not compared"), cite("#3", "limit")] {
        assert_eq!(checked(&issue(REPORT), |it| it.citations.push(bad)), [false, true, true]);
    }
}

#[test]
fn a_model_can_raise_the_risk_and_cannot_lower_it() {
    assert_eq!(checked(&issue(REPORT), |it| it.risk = "unsure".into()), [true, false, true]);
    assert_eq!(checked(&issue(REPORT), |it| it.cause = "It is a path traversal.".into()), [true, false, true]);
    assert_eq!(checked(&issue(REPORT), |it| it.questions.push("Was any data lost?".into())), [true, false, true]);
}

#[test]
fn only_descriptive_labels_on_an_open_issue_are_permitted() {
    assert_eq!(checked(&issue(REPORT), |it| it.labels.push("automerge".into())), [true, true, false]);
    assert_eq!(checked(&Dossier { is_locked: true, ..issue(REPORT) }, |_| {}), [true, true, false]);
    assert_eq!(checked(&Dossier { is_open: false, ..issue(REPORT) }, |_| {}), [true, true, false]);
    let dossier = Dossier { known_labels: vec!["kind/bug".into(), "automerge".into()], ..issue(REPORT) };
    assert_eq!(labels_to_add(&dossier, &["Bug", "question", "automerge"].map(Into::into)), ["kind/bug"]);
}
