//! From signing in to the pull request, in Chromium.

use super::super::{TITLE, ask_for_a_fix, shop, shop_awaiting_approval, shop_file};
use super::with_sign_in;
use crate::support::browser::Browser;
use crate::support::github::{MAINTAINER, STRANGER};
use crate::support::model::{Reply, Role};
use crate::support::project::{COMPARING, SHOP_TARGET, SHOP_WRONG_FIX};
use crate::support::world::World;

const MARKUP: &str = "<img id=planted src=x><script>document.title='planted'</script>";

fn sign_in(browser: &Browser, login: &str) {
    browser.click("#sign-in");
    browser.fill("#login", login);
    browser.click("#authorize");
}

/// The shop, whose failing test prints markup that its source does not hold.
fn shop_that_prints_markup() -> World {
    let (world, assertion) = (with_sign_in(shop()), "    assert shipping(5000) == 0");
    let printing = format!("    print({:?}[::-1])\n{assertion}", MARKUP.chars().rev().collect::<String>());
    let tests = shop_file("tests/test_pricing.py").replace(assertion, &printing);
    world.github.state().git.push_to_main("tests/test_pricing.py", &tests);
    world
}

#[test]
#[ignore = "needs chromedriver and Chromium"]
fn in_a_browser_a_maintainer_starts_watches_and_approves_a_run_of_which_a_stranger_finds_nothing() {
    let (world, browser) = (shop_that_prints_markup(), Browser::start());
    let server = super::site(&world);
    browser.open(&format!("{}/new", server.url));
    browser.look("sign-in");
    sign_in(&browser, MAINTAINER);
    browser.fill("#description", &format!("{TITLE}\nAn order of exactly $50 pays for shipping."));
    browser.look("new");
    browser.fill("#tests", &format!("FAILED {SHOP_TARGET} - assert 499 == 0"));
    browser.fill("#cost_usd", "0,50");
    browser.click("#start");
    assert!(browser.text("#cost_usd-note.mistake").contains("dollars with a point"));
    browser.look("new-mistake");
    browser.fill("#cost_usd", "0.50");
    browser.click("#start");

    // The page is loaded while the run is queued, and never again.
    browser.text("main[data-status=queued] #cancel");
    browser.script("window.isFirstLoad = true");
    world.settle();
    browser.text("main[data-status=needs_approval] #approve");
    assert_eq!(browser.script("return window.isFirstLoad"), true);
    assert!(browser.script("return document.body.textContent").as_str().unwrap().contains(MARKUP));
    assert_eq!(
        browser.script("return document.querySelector('#planted') === null && document.title != 'planted'"),
        true
    );
    browser.click("#retrying summary");
    browser.look("approval");

    let run = world.issue(1).run();
    browser.click("#approve");
    browser.text("main[data-status=approved]");
    world.settle();
    let pull = world.only_pull();
    browser.text(&format!("main[data-status=pr_opened] a[href*='/acme/shop/'][href$='/{}']", pull.number));
    assert_eq!(world.tree_of(&pull.head), run.tested_tree());
    browser.click("a[href='/settings']");
    browser.click("button[name=repo]");
    assert!(browser.text("td .hint").starts_with("Read at"));
    browser.look("settings");

    browser.click("#sign-out");
    browser.text("#sign-in");
    browser.open(&format!("{}/runs/{}", server.url, run.id));
    sign_in(&browser, STRANGER);
    assert_eq!(browser.text("h1"), "Not found");
    for (path, name) in [("/", "activity"), ("/new", "new"), ("/settings", "settings")] {
        browser.open(&format!("{}{path}", server.url));
        assert!(!browser.text("main:has(.empty)").contains("shop"), "{path}");
        browser.look(&format!("{name}-of-a-stranger"));
    }
}

#[test]
#[ignore = "needs chromedriver and Chromium"]
fn in_a_browser_a_maintainer_sees_what_else_a_patch_changes_and_keeps_a_row() {
    let (mut world, browser) = (with_sign_in(shop()), Browser::start());
    world.settings.extend(COMPARING.map(|(name, value)| (name, value.to_owned())));
    world.model.script(Role::Coder, [Reply::text(SHOP_WRONG_FIX)]);
    let issue = ask_for_a_fix(&world);
    world.settle();
    let server = super::site(&world);
    browser.open(&format!("{}/runs/{}", server.url, issue.run().id));
    sign_in(&browser, MAINTAINER);
    assert!(browser.text("table.changes").contains("shipping(0) 499 0"), "{}", browser.text("table.changes"));
    browser.look("changes");

    browser.click("#keeping summary");
    browser.click("#keep");
    browser.text("main[data-status=queued]");
    let runs = issue.runs();
    let kept = &runs[1].request()["kept"][0];
    assert_eq!(runs[0].status, "rejected");
    assert_eq!([&kept["by"], &kept["outcome"]], ["github:maintainer", "499"]);
}

#[test]
#[ignore = "needs chromedriver and Chromium"]
fn in_a_browser_typed_text_outlives_the_session_and_a_decision_made_elsewhere() {
    let (world, browser) = (with_sign_in(shop_awaiting_approval()), Browser::start());
    let (server, issue) = (super::site(&world), world.issue(1));
    browser.open(&format!("{}/new", server.url));
    sign_in(&browser, MAINTAINER);
    browser.fill("#description", "A long story");
    browser.fill("#tests", SHOP_TARGET);
    world.query::<(i64,)>("DELETE FROM sessions");
    browser.click("#start");
    assert_eq!(browser.text("main:has(#again) pre:last-of-type"), "A long story");
    browser.look("unsent");
    browser.open(browser.script("return document.getElementById('again').href").as_str().unwrap());
    sign_in(&browser, MAINTAINER);
    assert_eq!(browser.text("#description"), "A long story");

    browser.open(&format!("{}/runs/{}", server.url, issue.run().id));
    browser.click("#cancelling summary");
    browser.click("#rejecting summary");
    browser.fill("#reason", "Half a reason");
    browser.click("#retrying summary");
    browser.fill("#hint", "Half a hint");
    browser.look("deciding");
    issue.comment(MAINTAINER, "/grappy reject");
    world.settle();
    assert_eq!(browser.text("main[data-status=rejected] #unsent pre"), "Half a reason");
    assert_eq!(browser.script("return document.getElementById('hint').value"), "Half a hint");
    browser.look("decided-elsewhere");
}
