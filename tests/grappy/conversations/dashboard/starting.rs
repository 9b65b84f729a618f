//! New run, and Settings.

use serde_json::json;

use super::super::drafting::good_draft;
use super::super::triaging::REPORT;
use super::super::{TITLE, shop, shop_awaiting_approval};
use super::{READER, REPO_KEY, count, site, with_sign_in};
use crate::support::github::{Fault, MAINTAINER, STRANGER};
use crate::support::model::Role;
use crate::support::project::SHOP_TARGET;
use crate::support::visitor::Visitor;

#[test]
fn a_form_that_is_refused_comes_back_whole_and_one_that_is_sent_twice_starts_one_run() {
    let mut world = with_sign_in(shop());
    // Two runs fill it.
    world.settings.push(("GRAPPY_MAX_QUEUE", "4".into()));
    let server = site(&world);
    let [maintainer, reader, stranger] = [MAINTAINER, READER, STRANGER].map(|it| Visitor::signed_in(&server.url, it));
    let description = format!("{TITLE}\r\n\r\nAt <b>exactly</b> $50.");
    let send = |visitor: &Visitor, changes: &[(&str, &str)]| {
        let mut form = vec![("repo", REPO_KEY), ("tests", SHOP_TARGET), ("description", &description)];
        form.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        visitor.submit("/new/fix", &[&form, changes].concat())
    };
    send(&reader, &[]).says(403, "write access").says(403, "&#60;b&#62;exactly");
    send(&stranger, &[]).says(404, "not one of your repositories");
    for (field, status, words) in [
        (("cost_usd", "0,25"), 422, "dollars with a point"),
        (("tests", "tests/test_prizing.py::test_a"), 409, "may be <code>tests/test_pricing.py</code>"),
        (("file", "shop/prising.py"), 409, "may be <code>shop/pricing.py</code>"),
        (("issue", "#7"), 409, "has no issue 7"),
    ] {
        send(&maintainer, &[field]).says(status, words).says(status, field.1).says(status, "&#60;b&#62;exactly");
    }
    world.github.state().has_issues = false;
    send(&maintainer, &[]).says(409, "has issues turned off").says(409, "&#60;b&#62;exactly");
    world.github.state().has_issues = true;
    world.github.state().inject("issues/create", Fault::Outage, 1);
    let form = [("file", "pricing.py"), ("attempts", "2"), ("cost_usd", "$900")];
    send(&maintainer, &form).says(409, "may have been opened").says(409, "&#60;b&#62;exactly");
    assert_eq!((world.github.state().issues.len(), count(&world, "change_runs")), (0, 0));

    assert_eq!(send(&maintainer, &form).leads_to(), send(&maintainer, &form).leads_to());
    let issues: Vec<_> = world.github.state().issues.values().map(|it| json!([it.author, it.title, it.body])).collect();
    assert_eq!(issues, [json!([MAINTAINER, TITLE, "At <b>exactly</b> $50."])]);
    let request = world.issue(1).run().request();
    assert_eq!((&request["pinned_files"], &request["caps"]["attempts"]), (&json!(["shop/pricing.py"]), &json!(2)));
    assert!(request["notes"][1].as_str().unwrap().contains("cannot raise a cap"), "{request}");

    let reported = world.open_issue("Reported", "By someone.");
    send(&maintainer, &[("issue", "#2"), ("description", "It is the comparison.")]).leads_to();
    let request = reported.run().request();
    assert_eq!(
        (&request["issue"]["title"], &request["guidance"]),
        (&json!("Reported"), &json!("It is the comparison."))
    );

    let (full, address) = ("limit of 4 jobs", format!("{}/acme/shop/issues/2", world.github.web_url()));
    send(&maintainer, &[]).says(503, full).says(503, "&#60;b&#62;exactly");
    maintainer.submit("/new/triage", &[("url", &address)]).says(503, full);
    let actions = format!("/runs/{}/actions", reported.run().id);
    maintainer.submit(&format!("{actions}/retry"), &[]).says(503, full);
    maintainer.submit(&format!("{actions}/cancel"), &[]).leads_to();
    assert_eq!((world.github.state().issues.len(), count(&world, "change_runs")), (2, 2));
}

#[test]
fn an_account_that_is_not_served_sees_no_run_starts_nothing_and_is_told_why() {
    let world = with_sign_in(shop_awaiting_approval());
    world.github.state().registration.owner = Some("operator".to_owned());
    let server = site(&world);
    let maintainer = Visitor::signed_in(&server.url, MAINTAINER);
    assert_eq!(maintainer.get(&format!("/runs/{}", world.issue(1).run().id)).status, 404);
    assert!(maintainer.submit("/settings/reindex", &[("repo", REPO_KEY)]).status >= 400);
    maintainer.get("/settings").says(200, "not served, because it does not own the App");
    assert_eq!(maintainer.get("/settings.json").json()["repositories"], json!([]));
    assert!(world.github.state().calls_of("apps/create-installation-access-token").is_empty());
}

#[test]
fn settings_show_the_connection_and_the_spending_and_only_a_maintainer_re_indexes() {
    let world = with_sign_in(shop_awaiting_approval());
    world.github.state().install_on("another-company");
    world.github.state().installations[0].archived = 100;
    // The run may have been made before midnight.
    world.query::<(i64,)>("UPDATE daily_spending SET day = DATE('now')");
    let server = site(&world);
    let [maintainer, reader] = [MAINTAINER, READER].map(|login| Visitor::signed_in(&server.url, login));
    let settings = maintainer.get("/settings.json").json();
    let (installations, shop) = (&settings["app"]["installations"], &settings["repositories"][100]);
    assert_eq!((&installations[0]["repositories"], &installations[1]), (&json!(101), &json!(null)));
    assert!(installations[0]["token"].as_str().unwrap().starts_with("ghs_••••••••"), "{installations}");
    assert_eq!((&shop["name"], &shop["retrieval"]), (&json!("acme/shop"), &json!(null)));
    assert!(shop["outlined_files"].as_u64() > Some(0) && shop["spent_today"]["cost_usd"].as_f64() >= Some(0.02));
    assert_eq!(shop["spent_today"]["cost_usd"], settings["account"]["spent_today"]["cost_usd"]);
    assert_eq!(
        (&shop["spent_today"]["cap_usd"], &settings["account"]["spent_today"]["cap_usd"]),
        (&json!(20.0), &json!(10.0))
    );
    assert_eq!(reader.get("/settings.json").json()["account"]["spent_today"]["tokens"], 0);

    reader.submit("/settings/reindex", &[("repo", REPO_KEY)]).says(403, "write access");
    maintainer.submit("/settings/reindex", &[("repo", REPO_KEY)]).leads_to();
    let shop = maintainer.get("/settings.json").json()["repositories"][100].take();
    assert_eq!((&shop["retrieval"]["listed"], &shop["outlined_files"]), (&json!(true), &json!(5)));

    world.github.state().inject("apps/get-authenticated", Fault::Outage, 1);
    maintainer.get("/settings").says(200, "no usable answer to GET /api/v3/app").says(200, "acme/shop");
    world.github.state().set_suspended(true);
    maintainer.get("/settings").says(200, "suspended. An owner").says(200, "None that you have access to");
}

#[test]
fn a_test_is_drafted_and_approved_and_a_pull_request_is_verified() {
    let world = with_sign_in(shop());
    world.model.script(Role::Drafter, good_draft());
    let server = site(&world);
    let maintainer = Visitor::signed_in(&server.url, MAINTAINER);
    let link = format!("{}/acme/shop/actions/runs/1", world.github.web_url());
    let description = format!("{TITLE}\n\n{REPORT}");
    let fix =
        |tests| maintainer.submit("/new/fix", &[("repo", REPO_KEY), ("description", &description), ("tests", tests)]);
    fix(&link).says(409, "read access to <code>actions</code>");
    assert!(world.github.state().issues.is_empty());

    let page = fix("").leads_to();
    world.settle();
    let seen = maintainer.get(&page);
    seen.says(200, "Approve the test").says(200, "def test_fifty");
    // A double click must not approve the patch as well.
    let approve = || maintainer.submit(&format!("{page}/actions/approve"), &[("shown", &seen.field("shown"))]);
    approve().leads_to();
    world.settle();
    approve();
    world.settle();
    assert_eq!((&*world.issue(1).run().status, world.branches().len()), ("needs_approval", 0));
    assert_eq!(world.issue(1).run().events("approval_requested").len(), 1);

    let pull = world.github.state().open_pull(STRANGER, "Add a note", &[("NOTES.md", Some("A note.\n"))]);
    maintainer.submit("/new/verify", &[("repo", REPO_KEY), ("change", "#1")]).says(409, "this is an issue");
    let page = maintainer.submit("/new/verify", &[("repo", REPO_KEY), ("change", &format!("#{pull}"))]).leads_to();
    world.settle();
    assert_eq!(maintainer.get(&format!("{page}/run.json")).json()["status"], "compared");
}
