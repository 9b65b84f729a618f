//! What the dashboard shows of real runs, through `grappy serve --local`.

use std::process::Command;

use reqwest::Response;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::support::github::MAINTAINER;
use crate::support::loopback;
use crate::support::model::{Reply, Role, ScriptedModel};
use crate::support::project::{Output, Project, SHOP_TARGET, fixture, grappy_command};
use crate::support::service::{Log, Server};
use crate::support::world::World;

struct Site {
    server: Server,
    runtime: Runtime,
}

impl Site {
    fn start(mut grappy: Command) -> Self {
        grappy.args(["serve", "--local"]);
        let server = Server::announcing(grappy, &Log::default(), "?token=");
        Self { server, runtime: Builder::new_current_thread().enable_all().build().unwrap() }
    }

    fn open(&self, path: &str) -> Response {
        let (address, token) = self.server.url.split_once("/?token=").unwrap();
        let request = loopback::client().get(format!("{address}{path}")).bearer_auth(token);
        self.runtime.block_on(async { request.send().await }).unwrap()
    }

    #[track_caller]
    fn answers(&self, status: u16, path: &str) -> String {
        let response = self.open(path);
        let (given, text) = (response.status().as_u16(), self.runtime.block_on(response.text()).unwrap());
        assert_eq!(given, status, "{path}: {text}");
        text
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.answers(200, path)).unwrap()
    }
}

#[test]
fn a_run_is_listed_shown_as_text_replayed_downloaded_and_followed_to_its_end() {
    let (shop, model) = (Project::shop(), ScriptedModel::start());
    let site = Site::start(shop.command(&[]));
    assert!(site.answers(200, "/").contains("No runs yet"));

    let assertion = "    assert shipping(5000) == 0";
    let printing = format!("    print('<' + 'script>output</' + 'script>')\n{assertion}");
    shop.write("tests/test_pricing.py", shop.read("tests/test_pricing.py").replace(assertion, &printing));
    shop.commit();
    std::fs::write(shop.beside("issue.md"), "<script>title</script>\n\n<script>body</script>").unwrap();
    let comparison = "    if subtotal > FREE_SHIPPING_FROM:";
    let fixed = "    if subtotal >= FREE_SHIPPING_FROM:  # <script>diff</script>";
    model.script(
        Role::Coder,
        [Reply::text("<script>reply</script>"), Reply::edit("shop/pricing.py", comparison, fixed)],
    );
    let mut fix = shop.command(&["fix", SHOP_TARGET, "--json", "--issue", "../issue.md", "--out", "../out"]);
    let run = Output::of(fix.envs(model.settings())).ends("needs_approval");
    let id = run["run"].as_str().unwrap();
    let path = format!("/runs/{id}");

    let (activity, page) = (site.answers(200, "/"), site.answers(200, &path));
    let as_text = |what: &str| format!("&#60;script&#62;{what}&#60;/script&#62;");
    assert!(activity.contains("Waiting for a decision") && activity.contains(&as_text("title")));
    for what in ["title", "body", "output", "diff", "reply"] {
        assert!(page.contains(&as_text(what)), "{what}");
    }
    let searched = site.answers(200, "/?q=%22%3E%3Cscript%3E");
    assert!([&activity, &page, &searched].iter().all(|html| !html.contains("<script>")));

    let listed = site.json("/runs.json");
    assert_eq!((&listed["waiting"][0]["run"], &listed["runs"][0]), (&run["run"], &Value::Null));
    assert_eq!(listed["days"].as_array().unwrap().iter().filter(|day| day["runs"] == 1).count(), 1);
    assert_eq!(site.json("/runs.json?q=threshold&command=fix")["runs"][0]["run"], id);
    assert!(site.answers(200, "/?status=escalated").contains("No run matches"));
    assert!(site.answers(400, "/runs.json?status=done").contains("needs_approval"));

    let whole = site.json(&format!("{path}/run.json"));
    assert_eq!(whole, shop.grappy(&["replay", id, "--json"]).json());
    for file in ["patch.diff", "proof.json"] {
        let written = std::fs::read_to_string(shop.beside("out").join(file)).unwrap();
        assert_eq!(site.answers(200, &format!("{path}/{file}")), written);
    }
    let event = |kind: &str| whole["events"].as_array().unwrap().iter().find(|it| it["kind"] == kind).unwrap();
    let prompt = event("model_call_started")["payload"]["prompt"].as_str().unwrap();
    let text = site.open(&format!("{path}/artifacts/{prompt}"));
    assert_eq!(
        (text.status().as_u16(), text.headers()["content-type"].as_bytes()),
        (200, &b"text/plain; charset=utf-8"[..])
    );

    let calls = model.calls().len();
    let replayed = site.answers(200, &format!("{path}?at={}", event("repro_confirmed")["seq"]));
    assert!(replayed.contains("data-status=\"localizing\"") && !replayed.contains(&as_text("diff")));
    assert!(page.contains("/actions/approve") && !replayed.contains("/actions/") && model.calls().len() == calls);
    assert!(site.answers(404, &format!("{path}?at=0")).contains("This run has the events 1 to"));

    // Its issue quotes the digest of the other run's prompt, which does not make that its own.
    std::fs::write(shop.beside("issue.md"), prompt).unwrap();
    let mut other = shop.command(&["fix", "tests/test_pricing.py::absent", "--json", "--issue", "../issue.md"]);
    let other = format!("/runs/{}", Output::of(&mut other).ends("unreproducible")["run"].as_str().unwrap());
    site.answers(404, &format!("{other}/artifacts/{prompt}"));
    site.answers(404, &format!("{other}/patch.diff"));

    let stream = site.open(&format!("{path}/live"));
    shop.grappy(&["reject", id]);
    let news = site.runtime.block_on(stream.text()).unwrap();
    let statuses: Vec<_> = news.lines().filter_map(|line| line.strip_prefix("data: ")).collect();
    assert!(matches!(statuses[..], [one, two] if one.contains("needs_approval") && two.contains("rejected")), "{news}");
    assert!(site.answers(200, &path).contains("Rejected by maintainer on"));
}

#[test]
fn github_leads_to_a_triage_whose_page_has_the_exact_draft_and_its_citations() {
    let mut world = World::new("acme/shop", &fixture("shop"), grappy_command);
    world.settings.push(("GRAPPY_PUBLIC_URL", "https://grappy.example".into()));
    let citation = json!({ "source": "shop/pricing.py:13-17", "quote": "if subtotal > FREE_SHIPPING_FROM:" });
    let diagnosis =
        json!({ "cause": "It is <b>strict</b>.", "citations": [citation], "labels": ["bug"], "risk": "none" });
    world.model.script(Role::Diagnoser, [Reply::text(diagnosis.to_string())]);
    world.model.script(Role::Critic, [Reply::text("The quote bears it out.")]);
    let report = "The shop promises free shipping on orders of $50 or more, but an order whose subtotal is exactly $50 \
                  does not ship free. It is charged for shipping.";
    let issue = world.open_issue("Free shipping is charged at the threshold", report);
    for command in ["/grappy triage", "/grappy status", "/grappy reject", "/grappy approve"] {
        issue.comment(MAINTAINER, command);
        world.settle();
    }

    let run = issue.run();
    let url = format!("https://grappy.example/runs/{}", run.id);
    let written = [vec![issue.status_comment(), world.checks().remove(0).summary], issue.replies()].concat();
    assert!(written.len() == 4 && written.iter().all(|text| text.contains(&url)), "{written:#?}");
    let details = format!(r#""details_url":"{url}""#);
    assert!(world.github.state().traffic.iter().any(|it| it.request.body.to_string().contains(&details)));

    let page = Site::start(world.grappy(&[])).answers(200, &format!("/runs/{}", run.id));
    let draft = run.events("posting_proposed")[0].1["comment"].as_str().unwrap().to_owned();
    let as_text = askama::filters::escape(draft, askama::filters::Html).unwrap();
    assert!(page.contains(&format!("<pre>\n{as_text}</pre>")) && !page.contains("<b>"), "{page}");
    assert!(page.contains("<h1>Free shipping is charged at the threshold</h1>"));
    let citations = page.split_once("id=\"citations\"").unwrap().1.split_once("</section>").unwrap().0;
    assert!(citations.contains("shop/pricing.py#L13-L17") && citations.contains("subtotal &#62; FREE_SHIPPING_FROM"));
}
