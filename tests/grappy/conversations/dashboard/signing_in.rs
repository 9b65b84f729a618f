//! Who gets in, what they then see, and how that ends.

use super::super::{shop, shop_awaiting_approval};
use super::{READER, a_minute_passes, count, site, with_sign_in};
use crate::support::github::{Fault, MAINTAINER, STRANGER};
use crate::support::service::{Log, Server};
use crate::support::visitor::Visitor;

#[test]
fn with_no_client_secret_the_front_page_explains_and_no_run_is_shown() {
    let world = shop_awaiting_approval();
    let server = site(&world);
    let (visitor, run) = (Visitor::at(&server.url), world.issue(1).run().id);
    visitor.get("/").says(200, "GRAPPY_CLIENT_SECRET");
    visitor.get(&format!("/runs/{run}")).says(401, "GRAPPY_CLIENT_SECRET");
    visitor.get("/runs.json").says(401, r#""next_step":"Whoever runs it"#);
    visitor.get("/auth/sign-in").says(404, "");
}

#[test]
fn a_sign_in_is_finished_only_by_the_browser_that_began_it_and_leaves_nothing_usable_in_the_database() {
    let world = with_sign_in(shop());
    let server = site(&world);
    let (visitor, other) = (Visitor::at(&server.url), Visitor::at(&server.url));
    let front = visitor.get("/");
    assert!(front.says(200, "Sign in with GitHub").header("content-security-policy").starts_with("default-src 'none'"));
    visitor.get("/settings?a=b").says(401, "/auth/sign-in?to=%2Fsettings%3Fa%3Db");
    visitor.get("/settings.json").says(401, r#""error":"You are not signed in.""#);
    visitor
        .get(&visitor.authorize("/new", ""))
        .says(400, "You did not authorize the App")
        .says(400, "/auth/sign-in?to=%2Fnew");
    visitor.cookies.lock().unwrap().clear();
    let (own_page, typed) = ([("sec-fetch-site", "same-origin")], [("description", "A <b>long</b> story")]);
    let unsent = visitor.send("/new/fix", &own_page, Some(&typed));
    unsent.says(401, "<pre>A &#60;b&#62;long").says(401, "href=\"/new?description=A+");
    assert!(!visitor.send("/new/fix", &[("sec-fetch-site", "cross-site")], Some(&typed)).text.contains("story"));

    let (way_back, others) = (visitor.authorize("/settings", MAINTAINER), other.authorize("/", READER));
    other.get(&way_back).says(400, "not begun in this browser");
    // With its own state, the code of another sign-in fails the PKCE check.
    let (code, state) = (others.split_once("&state=").unwrap().0, way_back.split_once("&state=").unwrap().1);
    visitor.get(&format!("{code}&state={state}")).says(400, "no longer accepts");
    assert_eq!(count(&world, "sessions"), 0);

    let arrived = visitor.get(&way_back);
    assert_eq!(arrived.leads_to(), "/settings");
    assert!(arrived.header("set-cookie").ends_with("; HttpOnly; SameSite=Lax; Path=/; Max-Age=2592000"));
    visitor.get(&way_back).says(400, "not begun in this browser");
    let (page, token) = (visitor.get("/settings"), world.github.state().live_tokens_of(MAINTAINER).remove(0));
    assert!(!page.says(200, &format!("ghu_••••••••{}", &token[token.len() - 4..])).text.contains(&token));
    let cookies = visitor.cookies.lock().unwrap().clone();
    assert_eq!(cookies.keys().collect::<Vec<_>>(), ["grappy_session"]);
    let (id, tokens) = world.query::<(String, Vec<u8>)>("SELECT id, tokens FROM sessions").remove(0);
    assert!(id != cookies["grappy_session"] && !String::from_utf8_lossy(&tokens).contains("ghu_"));
    assert!(!world.log().contains(&cookies["grappy_session"]));
}

#[test]
fn two_tabs_both_sign_in_and_the_older_one_signs_out() {
    let world = with_sign_in(shop());
    let server = site(&world);
    let visitor = Visitor::at(&server.url);
    let [first, second] = ["/new", "/settings"].map(|page| visitor.authorize(page, MAINTAINER));
    assert_eq!(visitor.get(&first).leads_to(), "/new");
    let older = visitor.form_token();
    assert_eq!(visitor.get(&second).leads_to(), "/settings");
    let sign_out = |site| visitor.send("/auth/sign-out", &[("sec-fetch-site", site)], Some(&[("form_token", &older)]));
    sign_out("cross-site").says(403, "");
    assert_eq!(count(&world, "sessions"), 1);
    assert_eq!([sign_out("same-origin").leads_to(), sign_out("same-origin").leads_to()], ["/", "/"]);
    assert_eq!(count(&world, "sessions"), 0);
}

#[test]
fn a_public_address_names_the_way_back_and_a_wrong_client_secret_is_said_to_be_so() {
    let mut world = with_sign_in(shop());
    world.settings.push(("GRAPPY_PUBLIC_URL", "https://grappy.example".into()));
    world.settings.push(("GRAPPY_CLIENT_SECRET", "a-mistyped-secret".into()));
    let server = site(&world);
    let visitor = Visitor::at(&server.url);
    let cookie = visitor.get("/auth/sign-in").header("set-cookie").to_owned();
    assert!(cookie.starts_with("__Host-grappy_sign_in_") && cookie.contains("; Secure"), "{cookie}");
    let way_back = visitor.authorize("/", MAINTAINER);
    let path = way_back.strip_prefix("https://grappy.example").unwrap();
    visitor.get(path).says(502, "incorrect_client_credentials").says(502, "GRAPPY_CLIENT_SECRET");
}

#[test]
fn a_run_that_may_not_be_read_is_one_that_does_not_exist_on_every_route() {
    let world = with_sign_in(shop_awaiting_approval());
    let (server, run) = (site(&world), world.issue(1).run());
    let [reader, stranger] = [READER, STRANGER].map(|login| Visitor::signed_in(&server.url, login));
    let prompt = run.events("model_call_started")[0].1["prompt"].as_str().unwrap().to_owned();
    let artifact = format!("/artifacts/{prompt}");
    for route in ["", "?at=1", "/run.json", "/patch.diff", "/proof.json", &artifact, "/live"] {
        let path = format!("/runs/{}{route}", run.id);
        assert_eq!(reader.listen(&path).status(), 200, "{path}");
        Visitor::at(&server.url).get(&path).says(401, "");
        let absent = stranger.get(&format!("/runs/000000000000{route}"));
        assert_eq!(stranger.get(&path).says(404, "").text, absent.says(404, "").text, "{path}");
    }
    for path in ["/", "/runs.json", "/runs.json?q=threshold", "/settings", "/settings.json"] {
        reader.get(path).says(200, "acme/shop");
        assert!(!stranger.get(path).says(200, "").text.contains("acme/shop"), "{path}");
    }
    stranger.get("/new").says(200, "No repository to work on");
    stranger.submit(&format!("/runs/{}/actions/approve", run.id), &[("shown", &run.tested_tree())]).says(404, "");

    // Stale rights are not used while GitHub is down, and a stream ends with the right to read it.
    let page = format!("/runs/{}", run.id);
    a_minute_passes(&world);
    world.github.state().inject("apps/list-installations-for-authenticated-user", Fault::Outage, 100);
    reader.get(&page).says(502, "Try again shortly");
    world.github.state().recover();
    let stream = reader.listen(&format!("{page}/live"));
    world.github.state().roles.remove(READER);
    a_minute_passes(&world);
    reader.finish(stream).says(200, "");
    reader.get(&page).says(404, "");
}

#[test]
fn any_server_serves_a_session_and_renews_its_token_once_until_it_is_ended_or_revoked() {
    let world = with_sign_in(shop());
    world.github.state().sign_ins.token_seconds = Some(1200);
    let mut elsewhere = world.grappy(&["serve", "--workers", "0"]);
    elsewhere.env("GRAPPY_HOME", world.path("another-home"));
    let servers = [site(&world), Server::start(elsewhere, &Log::default())];
    let visitor = Visitor::signed_in(&servers[0].url, MAINTAINER);
    world.github.state().sign_ins.token_seconds = Some(8 * 3600);
    a_minute_passes(&world);
    std::thread::scope(|scope| {
        for server in servers.iter().cycle().take(6) {
            let tab = visitor.moved_to(&server.url);
            scope.spawn(move || tab.get("/settings").says(200, "acme/shop").status);
        }
    });
    assert_eq!(world.github.state().sign_ins.renewals, 1);

    let copy = visitor.moved_to(&servers[1].url);
    visitor.send("/auth/sign-out", &[], Some(&[("form_token", "")])).says(403, "");
    assert_eq!(visitor.submit("/auth/sign-out", &[]).leads_to(), "/");
    copy.get("/settings").says(401, "");
    assert_eq!(world.github.state().live_tokens_of(MAINTAINER), [""; 0]);

    world.github.state().sign_ins.token_seconds = None;
    let [phone, laptop, reader] = [MAINTAINER, MAINTAINER, READER].map(|it| Visitor::signed_in(&servers[0].url, it));
    phone.submit("/auth/sign-out", &[("everywhere", "1")]).leads_to();
    laptop.get("/runs.json").says(401, "");
    reader.get("/settings").says(200, "It does not expire");

    world.github.state().revoke_authorization(READER);
    a_minute_passes(&world);
    reader.get("/runs.json").says(401, "");
    assert_eq!(count(&world, "sessions"), 0);
}
