//! Pull requests that are verified with no command.

use super::{NEW_TEST, settle_without_runs, shop, shop_file};
use crate::support::github::{Fault, MAINTAINER, STRANGER};
use crate::support::world::{Issue, World};

fn set(world: &World, when: &str) {
    world.github.state().git.push_to_main(".github/grappy.toml", &format!("verify = \"{when}\"\n"));
}

fn opened<'a>(world: &'a World, author: &str, files: &[(&str, Option<&str>)]) -> Issue<'a> {
    let pull = world.issue(world.github.state().open_pull(author, "Ship free at fifty", files));
    let news = world.github.state().pull_opened(pull.number);
    world.deliver(&news);
    pull
}

#[test]
fn each_push_is_verified_in_a_check_run_alone_and_cancels_the_run_before_it() {
    let world = shop();
    set(&world, "auto");
    let tests = format!("{}\n\n{NEW_TEST}", shop_file("tests/test_cart.py"));
    let pull = opened(&world, MAINTAINER, &[("tests/test_cart.py", Some(&tests))]);
    settle_without_runs(&world);

    let fixed = shop_file("shop/pricing.py").replace("> FREE", ">= FREE");
    let push = world.github.state().pull_pushed(pull.number, &[("shop/pricing.py", Some(&fixed))]);
    world.deliver(&push);
    // A worker is killed once GitHub has the new head's check run, and before it hears so.
    world.github.state().inject("checks/create", Fault::NoAnswer, 1);
    let worker = world.start(&["worker"], "working");
    world.github.wait_until("both heads have a check run", |github| github.checks.len() == 2);
    drop(worker);
    world.settle_after(3600);
    world.happen(|github| github.pull_opened(pull.number));
    assert_eq!(Vec::from_iter(pull.runs().into_iter().map(|run| run.status)), ["cancelled", "verified"]);
    let head = world.github.state().head_of_pull(pull.number);
    let checks = world.checks().into_iter().map(|it| (it.head_sha == head, it.name, it.conclusion.unwrap()));
    let expected =
        [(false, "cancelled"), (true, "success")].map(|(a, b)| (a, "Grappy verify".to_owned(), b.to_owned()));
    assert_eq!(Vec::from_iter(checks), expected);
    assert!(pull.comments().is_empty() && world.model.calls().is_empty());
}

#[test]
fn a_stranger_is_served_only_on_the_default_branchs_word_and_within_a_limit() {
    let world = shop();
    let own_word = [(".github/grappy.toml", Some("verify = \"all\"\n"))];
    for when in ["manual", "auto"] {
        set(&world, when);
        let pull = opened(&world, STRANGER, &own_word);
        world.settle();
        assert!(pull.runs().is_empty() && world.checks().is_empty());
    }
    set(&world, "all");
    let pulls = Vec::from_iter((0..11).map(|_| opened(&world, STRANGER, &[("NOTES.md", Some("A note.\n"))])));
    settle_without_runs(&world);
    assert_eq!(pulls.iter().flat_map(Issue::runs).count(), 10);
    let declined = world.checks().into_iter().find(|check| check.conclusion.is_some()).unwrap();
    assert!(declined.summary.contains("10 runs in a day"), "{}", declined.summary);
}

#[test]
fn polling_notices_a_pull_request_and_turns_off_the_apps_empty_check_suites() {
    let world = shop();
    set(&world, "auto");
    world.catch_up();
    assert!(!world.github.state().makes_check_suites);
    let pull = world.github.state().open_pull(MAINTAINER, "Add a note", &[("NOTES.md", Some("A note.\n"))]);
    world.catch_up();
    assert_eq!(world.issue(pull).run().status, "compared");
    assert_eq!(world.checks()[0].conclusion.as_deref(), Some("neutral"));

    world.github.state().makes_check_suites = true;
    world.happen(|github| github.suite_requested());
    assert!(!world.github.state().makes_check_suites);
}

#[test]
fn a_head_whose_run_a_maintainer_cancelled_gets_no_other() {
    let world = shop();
    set(&world, "auto");
    let tests = format!("{}\n\n{NEW_TEST}", shop_file("tests/test_cart.py"));
    let pull = opened(&world, MAINTAINER, &[("tests/test_cart.py", Some(&tests))]);
    settle_without_runs(&world);
    pull.comment(MAINTAINER, "/grappy cancel");
    settle_without_runs(&world);
    world.happen(|github| github.pull_opened(pull.number));
    assert_eq!(Vec::from_iter(pull.runs().into_iter().map(|run| run.status)), ["cancelled"]);
}
