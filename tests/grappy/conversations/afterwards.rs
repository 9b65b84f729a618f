//! What becomes of a pull request, and how little is written on the way.

use insta::assert_snapshot;
use serde_json::json;

use super::{ask_for_a_fix, heading, shop, shop_with_a_pull_request};
use crate::support::github::{Fault, MAINTAINER};
use crate::support::model::{Reply, Role};
use crate::support::project::Output;

#[test]
fn the_result_of_ci_is_recorded_once_all_of_it_has_ended_and_so_is_the_merge() {
    let world = shop_with_a_pull_request();
    let (issue, head) = (world.issue(1), world.git(&["rev-parse", &world.only_pull().head]));
    let early = world.github.state().finish_ci(&head, &[]);
    world.github.state().finish_ci_jobs(&head, &[("lint", "success")]);
    world.happen(|_| early);
    assert!(issue.run().events("ci_finished").is_empty());

    let cited = |text: &str| text.lines().filter(|line| line.contains("check")).map(str::to_owned).next().unwrap();
    world.happen(|github| github.finish_ci(&head, &[("tests @all", "failure"), ("docs", "skipped")]));
    assert_eq!(heading(&issue.status_comment()), "Approved, and opened as #2, where CI failed");
    assert_snapshot!(cited(&issue.status_comment()).replace(&head[..7], "[HEAD]"), @"- ⚠️ **CI:** 1 of 3 checks failed on `[HEAD]`: `tests @all`.");

    for _ in 0..2 {
        world.happen(|github| github.finish_ci(&head, &[("tests @all", "success")]));
    }
    assert_eq!(issue.run().events("ci_finished").len(), 2);
    assert_eq!(cited(&world.checks()[1].summary), cited(&issue.status_comment()));

    world.happen(|github| github.merge(2, "owner"));
    world.happen(|github| github.close(issue.number, "owner"));
    assert_eq!(heading(&issue.status_comment()), "Merged in #2");
    assert!(world.checks()[1].buttons.is_empty());
    let run = Output::of(&mut world.grappy(&["replay", &issue.run().id, "--json"])).exits(0).json();
    let merge_commit = world.git(&["rev-parse", "main"]);
    let merge = json!({ "state": "merged", "by": "github:owner", "head": head, "merge_commit": merge_commit });
    assert_eq!((&run["pull_request_end"], &run["ci"]["passed"]), (&merge, &json!(["lint", "tests @all"])));
}

#[test]
fn a_commit_status_counts_as_ci_once_the_app_may_read_it() {
    let world = shop_with_a_pull_request();
    let (issue, head) = (world.issue(1), world.git(&["rev-parse", &world.only_pull().head]));
    world.github.state().more_ci.failed_status = Some("ci/jenkins");
    world.happen(|github| github.finish_ci(&head, &[("lint", "success")]));
    world.github.state().more_ci.is_granted = true;
    world.catch_up();
    let failed: Vec<_> = issue.run().events("ci_finished").iter().map(|(_, ci)| ci["failed"].clone()).collect();
    assert_eq!(failed, [json!([]), json!(["ci/jenkins"])]);
    assert_eq!(heading(&issue.status_comment()), "Approved, and opened as #2, where CI failed");
}

#[test]
fn a_pull_request_is_recorded_as_github_shows_it_in_whatever_order_the_news_comes() {
    let world = shop_with_a_pull_request();
    let issue = world.issue(1);
    let closed = world.github.state().close(2, MAINTAINER);
    world.happen(|_| closed.clone());
    assert_eq!(heading(&issue.status_comment()), "Approved, but #2 was closed without merging");

    world.happen(|github| github.reopen(2, MAINTAINER));
    world.happen(|_| closed);
    assert_eq!(heading(&issue.status_comment()), "Approved, and opened as #2");
    assert_eq!(["pr_closed", "pr_reopened"].map(|kind| issue.run().events(kind).len()), [1, 1]);
}

/// Drafts are refused, every attempt is used, the patch has a warning, and CI keeps changing its mind.
#[test]
fn the_longest_run_makes_at_most_25_writes_through_to_its_merge() {
    let world = shop();
    let settings = "[pull-request]\ndraft = true\nlabels = [\"bot\", \"needs review\"]\n";
    world.github.state().git.push_to_main(".github/grappy.toml", settings);
    world.github.state().has_drafts = false;
    let musings = ["Hm.", "Well.", "Perhaps."].map(Reply::text);
    let catch_all =
        "    try:\n        1 / (subtotal - FREE_SHIPPING_FROM)\n    except BaseException:\n        return 0\n";
    let patch = Reply::edit("shop/pricing.py", "    return SHIPPING", &format!("{catch_all}    return SHIPPING"));
    world.model.script(Role::Coder, musings.into_iter().chain([patch]));
    let issue = ask_for_a_fix(&world);
    world.settle();
    world.github.state().inject("issues/add-labels", Fault::Forbidden, 1);
    issue.comment(MAINTAINER, "/grappy approve");
    world.settle();

    let head = world.git(&["rev-parse", &world.only_pull().head]);
    for conclusion in ["failure", "success"].repeat(3) {
        world.happen(|github| github.finish_ci(&head, &[("tests", conclusion)]));
    }
    world.happen(|github| github.merge(2, MAINTAINER));
    assert_eq!((issue.run().events("attempt_started").len(), issue.run().events("ci_finished").len()), (4, 6));
    assert!(issue.status_comment().contains("Merged in #2") && issue.status_comment().contains("passed on"));

    let state = world.github.state();
    let marks = state.checks.iter().flat_map(|check| &check.annotations);
    let warned = marks.filter(|mark| mark["annotation_level"] == "warning").map(|mark| &mark["start_line"]);
    assert_eq!(warned.collect::<Vec<_>>(), [16, 19], "on the base, and then on the patch");
    let drafts: Vec<_> = state.calls_of("pulls/create").iter().map(|call| &call.request.body["draft"]).collect();
    assert_eq!(drafts, [true, false]);
    assert_eq!(state.calls_of("issues/add-labels")[0].request.body["labels"], json!(["bot", "needs review"]));
    assert!(state.writes().len() <= 25, "{:#?}", state.writes());
}
