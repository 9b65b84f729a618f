//! The forms that decide a run.

use serde_json::json;

use super::super::triaging::{REPORT, diagnosing, draft, posted};
use super::super::{TITLE, shop_awaiting_approval};
use super::{READER, count, site, with_sign_in};
use crate::command::fee_fix;
use crate::support::github::{Fault, MAINTAINER};
use crate::support::model::{Reply, Role};
use crate::support::project::{fixture, grappy_command};
use crate::support::visitor::Visitor;
use crate::support::world::World;

#[test]
fn an_approval_takes_its_own_form_the_tree_that_was_shown_and_write_access_at_that_moment() {
    let world = with_sign_in(shop_awaiting_approval());
    let (server, run) = (site(&world), world.issue(1).run());
    let [maintainer, reader] = [MAINTAINER, READER].map(|login| Visitor::signed_in(&server.url, login));
    let (page, tree) = (format!("/runs/{}", run.id), run.tested_tree());
    let (approve, token) = (format!("{page}/actions/approve"), maintainer.form_token());
    assert_eq!(maintainer.get(&page).field("shown"), tree);
    assert!(!reader.get(&page).says(200, "Deciding takes write access").text.contains("/actions/"));

    let form = [("shown", tree.as_str()), ("form_token", &token)];
    maintainer.get(&approve).says(405, "Nothing was changed");
    maintainer.send(&approve, &[], Some(&form[..1])).says(403, "another site");
    maintainer.send(&approve, &[], Some(&[form[0], ("form_token", &reader.form_token())])).says(403, "another site");
    for header in [("sec-fetch-site", "same-site"), ("origin", "https://other.example")] {
        maintainer.send(&approve, &[header], Some(&form)).says(403, "another site");
    }
    for shown in ["", &"0".repeat(40)] {
        maintainer.submit(&approve, &[("shown", shown)]).says(409, "did not show the change");
    }
    for button in ["approve", "reject", "retry", "cancel"] {
        reader.submit(&format!("{page}/actions/{button}"), &form[..1]).says(403, "write access");
    }
    world.github.state().roles.insert(MAINTAINER.to_owned(), "read");
    maintainer.send(&approve, &[], Some(&form)).says(403, "write access");
    assert_eq!(world.issue(1).run().status, "needs_approval");

    world.github.state().roles.insert(MAINTAINER.to_owned(), "write");
    world.github.state().inject("pulls/create", Fault::Forbidden, 1);
    assert_eq!(maintainer.send(&approve, &[("origin", &server.url)], Some(&form)).leads_to(), page);
    world.settle();
    maintainer.get(&page).says(200, "Try publishing again");
    maintainer.submit(&approve, &form[..1]).leads_to();
    world.settle();
    assert_eq!(world.tree_of(&world.only_pull().head), tree);
    assert_eq!(world.issue(1).run().events("approval_decision")[0].0, "github:maintainer");
    assert_eq!(maintainer.submit(&approve, &form[..1]).leads_to(), page, "a double click");
    let late = maintainer.submit(&format!("{page}/actions/reject"), &[form[0], ("text", "A long <b>reason")]);
    late.says(409, "<code>pr_opened</code>").says(409, "A long &#60;b&#62;reason");

    let further = maintainer.submit(&format!("{page}/actions/retry"), &[form[0], ("text", "Name it.")]).leads_to();
    let revision = world.issue(2).run();
    assert_eq!(further, format!("/runs/{}", revision.id));
    assert_eq!(revision.request()["retry"]["revision"]["pull"]["number"], 2);
}

#[test]
fn a_rejection_keeps_its_reason_a_retry_its_hint_and_a_cancellation_its_author() {
    let world = with_sign_in(shop_awaiting_approval());
    let (server, issue) = (site(&world), world.issue(1));
    let (maintainer, tree) = (Visitor::signed_in(&server.url, MAINTAINER), issue.run().tested_tree());
    let actions = format!("/runs/{}/actions", issue.run().id);
    let press = |button: &str, text: &str| {
        maintainer.submit(&format!("{actions}/{button}"), &[("shown", &tree), ("text", text)])
    };
    press("reject", &"x".repeat(65_537)).says(422, "more than 65536 characters");
    press("reject", " Too narrow.\r\nSee the cart.\r\n").leads_to();
    press("reject", " Too narrow.\r\nSee the cart.\r\n").leads_to();
    press("reject", "Another reason.").says(409, "Another reason.");
    assert_eq!(issue.run().events("approval_decision")[0].1["reason"], "Too narrow.\nSee the cart.");

    let retry = press("retry", "Look at the cart.").leads_to();
    let page = maintainer.get(actions.trim_end_matches("/actions"));
    assert!(!page.says(200, &format!("href=\"{retry}\"")).text.contains("/actions/retry"));
    assert_eq!(press("retry", "Look at the cart.").leads_to(), retry, "a double click");
    press("retry", "").says(409, "has been retried already");
    maintainer.submit(&format!("{retry}/actions/retry"), &[]).says(409, "is still working");
    for _click in 0..2 {
        assert_eq!(maintainer.submit(&format!("{retry}/actions/cancel"), &[]).leads_to(), retry);
    }
    let retry = issue.runs().pop().unwrap();
    assert_eq!((&retry.request()["guidance"], &*retry.status), (&json!("Look at the cart."), "cancelled"));
    assert_eq!(retry.events("run_ended")[0].0, "github:maintainer");
    world.settle();
    assert!(issue.status_comments()[0].contains("Too narrow.") && issue.replies().is_empty());
}

#[test]
fn a_retry_reads_the_command_afresh_and_one_that_cannot_start_leaves_the_patch_waiting() {
    let world = with_sign_in(World::new("acme/fee", &fixture("fee"), grappy_command));
    world.model.script(Role::Coder, [Reply::text(fee_fix())]);
    let (server, issue) = (site(&world), world.open_issue(TITLE, ""));
    issue.comment(MAINTAINER, "/grappy fix");
    world.settle();
    let (maintainer, run) = (Visitor::signed_in(&server.url, MAINTAINER), issue.run());
    let retry_with = |settings: &str| {
        world.github.state().git.push_to_main(".github/grappy.toml", settings);
        maintainer.submit(&format!("/runs/{}/actions/retry", run.id), &[("shown", &run.tested_tree())])
    };
    retry_with("").says(409, "which is gone");
    assert_eq!(issue.run().status, "needs_approval");

    retry_with("command = 'sh -e verify.sh'").leads_to();
    let request = issue.runs()[1].request();
    assert_eq!(request["targets"], json!(["sh -e verify.sh"]));
    assert_eq!(request["retry"]["tried"][0]["run"], run.id);
}

#[test]
fn a_triage_that_is_approved_here_is_posted_as_its_approver_and_never_as_anyone_else() {
    let world = with_sign_in(diagnosing([json!({})]));
    let (server, issue) = (site(&world), world.open_issue(TITLE, REPORT));
    let address = |number| format!(" {}/Acme/shop/issues/{number}#top\r\n", world.github.web_url());
    let [maintainer, reader] = [MAINTAINER, READER].map(|login| Visitor::signed_in(&server.url, login));
    reader.submit("/new/triage", &[("url", &address(1))]).says(403, "write access");
    maintainer.submit("/new/triage", &[("url", "https://other.example/a/b/issues/1")]).says(409, "is on other.example");
    let page = maintainer.submit("/new/triage", &[("url", &address(1))]).leads_to();
    world.settle();
    let shown = maintainer.get(&page).says(200, "these labels, as maintainer").field("shown");
    let approve =
        |visitor: &Visitor| visitor.submit(&format!("{page}/actions/approve"), &[("shown", &shown)]).leads_to();

    // Signing out revokes the token before a worker has used it.
    approve(&maintainer);
    maintainer.submit("/auth/sign-out", &[]).leads_to();
    for _ in 0..3 {
        world.settle_after(60);
    }
    assert_eq!((posted(issue).len(), issue.run().events("publish_failed").len()), (0, 1));
    assert_eq!(count(&world, "lent_tokens"), 0);

    world.github.state().roles.insert("colleague".to_owned(), "write");
    let colleague = Visitor::signed_in(&server.url, "colleague");
    assert!(!colleague.get(&page).says(200, "Only maintainer, who approved it").text.contains("/actions/approve"));
    let maintainer = Visitor::signed_in(&server.url, MAINTAINER);
    world.github.state().inject("issues/create-comment", Fault::LostAnswer, 1);
    approve(&maintainer);
    colleague.submit(&format!("{page}/actions/approve"), &[("shown", &shown)]).says(409, "not posted as you");
    let (lent,) = world.query::<(Vec<u8>,)>("SELECT token FROM lent_tokens").remove(0);
    assert!(!String::from_utf8_lossy(&lent).contains("ghu_"));
    world.settle();
    world.settle_after(60);
    let comments: Vec<_> = posted(issue).into_iter().map(|comment| (comment.author, comment.body)).collect();
    assert_eq!(comments, [(MAINTAINER.to_owned(), draft(issue))]);
    assert_eq!((&*issue.run().status, count(&world, "lent_tokens")), ("posted", 0));

    let report = world.open_issue("Security vulnerability: remote code execution", "An attacker can run any code.");
    let secret = maintainer.submit("/new/triage", &[("url", &address(report.number))]).leads_to();
    world.settle();
    maintainer.get(&secret).says(200, "A security report");
    reader.get(&page).says(200, "");
    for route in ["", "?at=1", "/run.json", "/live"] {
        reader.get(&format!("{secret}{route}")).says(403, "takes write access");
    }
}

#[test]
fn in_local_mode_a_triage_is_started_and_decided_with_the_token_that_the_server_was_given() {
    let mut world = diagnosing([json!({})]);
    let token = world.github.state().personal_token();
    world.settings.push(("GH_TOKEN", token));
    let (server, issue) = (world.start(&["serve", "--local"], "?token="), world.open_issue(TITLE, REPORT));
    let (visitor, url) = (Visitor::at(&server.url), format!("{}/acme/shop/issues/1", world.github.web_url()));
    visitor.get(&server.url).says(200, "");
    for (button, status, comments) in [("reject", "rejected", 0), ("approve", "posted", 1)] {
        let page = visitor.submit("/new/triage", &[("url", &url), ("visit", button)]).leads_to();
        visitor.hear(&format!("{page}/live"), "needs_approval");
        visitor
            .submit(&format!("{page}/actions/{button}"), &[("shown", &visitor.get(&page).field("shown"))])
            .leads_to();
        assert_eq!(visitor.get(&format!("{page}/run.json")).json()["status"], status);
        assert_eq!(posted(issue).iter().filter(|comment| comment.author == MAINTAINER).count(), comments);
    }
}
