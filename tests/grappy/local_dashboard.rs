//! `grappy serve --local`: who gets in, and its forms.

use serde_json::{Value, json};

use crate::support::model::{Reply, Role, ScriptedModel};
use crate::support::project::{Project, SHOP_FIX, SHOP_TARGET};
use crate::support::service::{Log, Server};
use crate::support::visitor::Visitor;

fn serve(shop: &Project, model: &ScriptedModel) -> Server {
    let mut serve = shop.command(&["serve", "--local"]);
    serve.envs(model.settings());
    Server::announcing(serve, &Log::default(), "?token=")
}

/// With a visitor who has opened its link.
pub fn visit(serve: std::process::Command) -> (Server, Visitor) {
    let server = Server::announcing(serve, &Log::default(), "?token=");
    let visitor = Visitor::at(&server.url);
    visitor.get(&server.url).says(200, "");
    (server, visitor)
}

/// Follows a run's stream until it has left off working.
pub fn outcome(visitor: &Visitor, page: &str) -> Value {
    visitor.hear(&format!("{page}/live"), "needs_approval");
    visitor.get(&format!("{page}/run.json")).json()
}

#[test]
fn only_this_machine_gets_in_and_only_with_the_token() {
    let shop = Project::shop();
    let open = shop.grappy(&["serve", "--local", "--listen", "0.0.0.0:0"]).exits(2);
    assert!(open.stderr.contains("--local serves this machine alone"), "{open}");

    let server = serve(&shop, &ScriptedModel::start());
    let (visitor, token) = (Visitor::at(&server.url), server.url.split_once("token=").unwrap().1);
    for path in ["/", "/?token=", "/runs.json", "/new", "/settings", "/runs/000000000000"] {
        visitor.get(path).says(401, "whole link");
    }
    for path in ["/webhook", "/auth/sign-in"] {
        visitor.get(path).says(404, "");
    }
    visitor.send(&server.url, &[("host", "other.example")], None).says(421, "");
    visitor.send("/runs.json", &[("authorization", &format!("Bearer {token}"))], None).says(200, "");
    let arrived = visitor.send(&format!("/new?tests=a.py&token={token}"), &[("sec-fetch-mode", "navigate")], None);
    assert!(arrived.leads_to() == "/new?tests=a.py" && !arrived.header("set-cookie").contains(token));
    visitor.get("/new?tests=a.py").says(200, ">a.py</textarea>");
    visitor.send("/new/fix", &[], Some(&[("tests", SHOP_TARGET)])).says(403, "another site");
    let elsewhere = format!("local:{}", shop.beside("").display());
    visitor.submit("/new/fix", &[("repo", &elsewhere), ("tests", SHOP_TARGET)]).says(404, "not one of your");
}

#[test]
fn a_retry_takes_an_uncommitted_test_as_it_is_now() {
    let (shop, model) = (Project::shop(), ScriptedModel::start());
    let write_test = |text| std::fs::write(shop.path().join("tests/test_new.py"), text).unwrap();
    write_test("def test_new():\n    pass\n");
    let first = shop.grappy(&["repro", "tests/test_new.py", "--json"]).ends("unreproducible");
    write_test("from shop.pricing import shipping\n\ndef test_new():\n    assert shipping(5000) == 0\n");
    let server = serve(&shop, &model);
    let visitor = Visitor::at(&server.url);
    visitor.get(&server.url).says(200, "");
    let retry = visitor.submit(&format!("/runs/{}/actions/retry", first["run"].as_str().unwrap()), &[]).leads_to();
    visitor.hear(&format!("{retry}/live"), "reproduced");
    visitor.get(&retry).says(200, "takes the repository as it is now");
}

#[test]
fn a_run_is_started_cancelled_retried_and_approved_and_none_is_left_at_work() {
    let (shop, model) = (Project::shop(), ScriptedModel::start());
    model.script(Role::Coder, [Reply::Silence, Reply::text(SHOP_FIX)]);
    let server = serve(&shop, &model);
    let visitor = Visitor::at(&server.url);
    visitor.get(&server.url).says(200, "");
    let repo = format!("local:{}", shop.path().canonicalize().unwrap().display());
    let pasted = format!("{SHOP_TARGET} FAILED     [ 33%]");
    let start = |more: (&str, &str)| visitor.submit("/new/fix", &[("repo", &repo), ("tests", &pasted), more]);
    start(("file", "absent.py")).says(409, "The repository has no file <code>absent.py</code>.");
    visitor.submit("/settings/reindex", &[("repo", &repo)]).leads_to();
    assert!(visitor.get("/settings.json").json()["repositories"][0]["outlined_files"] == 5);

    let first = start(("description", "Shipping is charged 無料配送が課金される")).leads_to();
    model.wait_for_call(Role::Coder);
    visitor.submit(&format!("{first}/actions/cancel"), &[]).leads_to();
    shop.git(&["commit", "--quiet", "--allow-empty", "-m", "Go on"]);
    let retry = || visitor.submit(&format!("{first}/actions/retry"), &[("text", "It is the comparison.")]).leads_to();
    let second = retry();
    assert_eq!(retry(), second);
    assert_eq!(outcome(&visitor, &second)["status"], "needs_approval");
    let prompt = model.calls().into_iter().rfind(|call| call.role == Role::Coder).unwrap().user;
    assert!(prompt.contains("It is the comparison.") && prompt.contains("Shipping is charged"), "{prompt}");
    let tree = visitor.get(&second).field("shown");
    let branch = second.replace("/runs", "grappy");
    for pasted in [&branch, &format!("FAILED {SHOP_TARGET} - assert 499 == 0"), "配送"] {
        let query = serde_urlencoded::to_string([("q", pasted)]).unwrap();
        visitor.get(&format!("/?{query}")).says(200, &format!("href=\"{second}\""));
    }
    visitor.submit(&format!("{second}/actions/approve"), &[]).says(409, "did not show");
    for _click in 0..2 {
        visitor.submit(&format!("{second}/actions/approve"), &[("shown", &tree)]).leads_to();
    }
    assert_eq!(shop.git(&["rev-parse", &format!("{branch}^")]), shop.git(&["rev-parse", "HEAD"]));
    assert_eq!(shop.git(&["rev-parse", &format!("{branch}^{{tree}}")]), tree);

    model.script(Role::Coder, [Reply::Silence]);
    let third = start(("attempts", "1")).leads_to();
    assert!(server.terminate().success());
    let run = shop.grappy(&["replay", &third["/runs/".len()..], "--json"]).json();
    assert_eq!((&run["status"], &run["cause"]), (&json!("cancelled"), &json!("Grappy was stopped.")));
}
