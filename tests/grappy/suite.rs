//! The suite before and after a patch, and the strength of the evidence.

use serde_json::json;

use crate::support::project::{Project, SHOP_FIX, SHOP_TARGET};

fn shop_with(files: &[(&str, &str)]) -> Project {
    let shop = Project::shop();
    files.iter().for_each(|(path, text)| shop.write(path, text));
    shop.commit();
    shop
}

#[test]
fn old_failures_crashes_hangs_unstable_ids_and_tests_that_mind_a_tracer_do_not_block() {
    let awkward = "
import gc, os, sys, time
import pytest

def test_fails(): assert False
def test_ends_the_process(): os._exit(3)
def test_hangs():
    while True: pass

@pytest.mark.parametrize('now', [time.time(), time.time() + 1])
def test_unstable_id(now): assert now

def test_garbage_is_collected(): assert gc.isenabled()
def test_minds_being_traced(): assert sys.gettrace() is None
";
    let shop = shop_with(&[("tests/test_awkward.py", awkward), ("tests/test_unloadable.py", "import absent\n")]);
    let suite = shop.verify(&[SHOP_TARGET, "--test-seconds", "5"], SHOP_FIX).ends("verified")["suite"].take();
    let failing = ["fails", "ends_the_process", "hangs"].map(|name| format!("tests/test_awkward.py::test_{name}"));
    assert_eq!(suite["still_failing"], json!([&["tests/test_unloadable.py".to_owned()], &failing[..]].concat()));
    assert_eq!(suite["flaky"], json!([]));
    assert_eq!((&suite["after"]["passed"], &suite["not_run"]), (&json!(12), &json!({})));
}

#[test]
fn a_regression_that_shows_only_after_other_tests_is_not_taken_for_a_flake() {
    let last = "from shop import pricing\n\n\ndef test_rate():\n    assert pricing.SHIPPING == 499\n";
    let leaky = "shop/pricing.py\n<<<<<<< SEARCH\n    if subtotal > FREE_SHIPPING_FROM:\n=======\n    \
                 if subtotal >= FREE_SHIPPING_FROM:\n        globals()['SHIPPING'] = 0\n>>>>>>> REPLACE\n";
    let run = shop_with(&[("tests/test_zone.py", last)]).verify(&[SHOP_TARGET], leaky).exits(1).ends("refused");
    assert_eq!(run["suite"]["lost"][0]["id"], "tests/test_zone.py::test_rate");
}

#[test]
fn a_test_that_vanishes_is_lost() {
    let zones = "import pytest\nfrom shop.zones import ZONES\n\n\n@pytest.mark.parametrize('zone', ZONES)\n\
                 def test_zone(zone):\n    assert zone.islower()\n";
    let shop = shop_with(&[("shop/zones.py", "ZONES = ['home', 'abroad']\n"), ("tests/test_zones.py", zones)]);
    let drop_one =
        "shop/zones.py\n<<<<<<< SEARCH\nZONES = ['home', 'abroad']\n=======\nZONES = ['abroad']\n>>>>>>> REPLACE\n";
    let run = shop.verify(&[SHOP_TARGET], format!("{SHOP_FIX}{drop_one}")).exits(1).ends("refused");
    assert_eq!(
        run["suite"]["lost"],
        json!([{"id": "tests/test_zones.py::test_zone[home]", "now": null, "message": null}])
    );
}

#[test]
fn a_suite_that_does_not_fit_runs_the_related_tests_first_and_says_what_it_left() {
    let slow =
        "import time, pytest\n\n\n@pytest.mark.parametrize('n', range(100))\ndef test_slow(n):\n    time.sleep(1)\n";
    let shop = shop_with(&[("tests/test_a_slow.py", slow)]);
    let suite = shop.verify(&[SHOP_TARGET, "--suite-seconds", "6"], SHOP_FIX).ends("verified")["suite"].take();
    assert_eq!(suite["not_run"].as_object().unwrap().keys().collect::<Vec<_>>(), ["tests/test_a_slow.py"]);
    assert_eq!(
        suite["after"]["passed"].as_u64().unwrap() + suite["not_run"]["tests/test_a_slow.py"].as_u64().unwrap(),
        108
    );

    // The unpatched suite never gets as far as this test, and it is lost all the same.
    let too_free = SHOP_FIX.replace(">= FREE_SHIPPING_FROM", ">= FREE_SHIPPING_FROM - 1");
    let run = shop.verify(&[SHOP_TARGET, "--suite-seconds", "6"], too_free).ends("refused");
    assert_eq!(run["suite"]["lost"][0]["id"], "tests/test_pricing.py::test_below_threshold");
}

#[test]
fn strength_names_the_lines_hunks_and_mutants_that_no_test_holds() {
    let guard = "shop/cart.py\n<<<<<<< SEARCH\n        self.lines.append((price, quantity))\n=======\n        \
                 if price is None:\n            raise TypeError\n        self.lines.append((price, quantity))\n>>>>>>> REPLACE\n";
    let shop = Project::shop();
    shop.write(
        "tests/test_pricing.py",
        shop.read("tests/test_pricing.py").replace("shipping(5001) == 0", "shipping(1) == 499"),
    );
    shop.commit();
    let run = shop.verify(&[SHOP_TARGET, "--thorough"], format!("{SHOP_FIX}{guard}")).ends("verified");
    let strength = &run["strength"];
    assert_eq!(strength["lines_not_run"], json!([{"path": "shop/cart.py", "line": 13}]));
    assert_eq!(strength["hunks_needed"], json!([{"path": "shop/pricing.py", "line": 15}]));
    assert_eq!(strength["hunks_not_needed"], json!([{"path": "shop/cart.py", "line": 12}]));
    assert!(
        strength["mutants_missed"]
            .as_array()
            .unwrap()
            .iter()
            .any(|mutant| mutant["to"].as_str().unwrap().contains("==")),
        "{strength}"
    );
    assert_eq!((&strength["mutants_skipped"], &run["warnings"]), (&json!(0), &json!([])));
    assert_eq!(run["patch"]["files"], json!(["shop/cart.py", "shop/pricing.py"]));
}

/// The source already imports pytest, so nothing in the diff's syntax gives it away.
#[test]
fn an_xfail_that_the_patch_calls_is_seen_whenever_it_was_imported() {
    let source = "from pytest import xfail\n\n\ndef rate():\n    return 1\n";
    let test = "from rates import rate\n\n\ndef test_rate():\n    assert rate() == 2\n";
    let patch = "rates.py\n<<<<<<< SEARCH\n    return 1\n=======\n    xfail('later')\n    return 2\n>>>>>>> REPLACE\n";
    for conftest in ["", "import rates\n"] {
        let project = Project::with_files(&[("rates.py", source), ("test_rates.py", test), ("conftest.py", conftest)]);
        let warnings = project.verify(&["test_rates.py::test_rate"], patch).json()["warnings"].take();
        assert!(warnings.as_array().unwrap().iter().any(|warning| warning["kind"] == "skips_target"), "{warnings}");
    }
}

#[test]
fn a_patch_that_changes_nothing_for_the_target_is_told_so() {
    let shop = Project::shop();
    let cause = |patch: String| shop.verify(&[SHOP_TARGET], patch).ends("refused")["cause"].to_string();
    let same = "exactly as it did without the patch";
    assert!(cause(SHOP_FIX.replace(">= FREE_SHIPPING_FROM", ">= FREE_SHIPPING_FROM + 1")).contains(same));
    assert!(!cause(SHOP_FIX.replace(">= FREE_SHIPPING_FROM", ">= None")).contains(same));
}

#[test]
fn a_target_that_draws_random_numbers_runs_more_often() {
    let test = "import os, random\nfrom shop import pricing\n\n\ndef test_luck():\n    \
                assert random.random() < int(os.environ['PYTHONHASHSEED']) // 6 * pricing.SHIPPING\n";
    let run = shop_with(&[("tests/test_luck.py", test)]).verify(&["tests/test_luck.py"], SHOP_FIX);
    assert_eq!(run.ends("unreproducible")["code"], "target_flaky");
}

#[test]
fn an_id_with_a_password_names_its_own_case_in_the_log_and_in_an_audit_and_the_password_is_never_stored() {
    // Only the ids hold the passwords whole, so that the search for them finds no quoted source.
    let test = "import pytest\nfrom shop.pricing import shipping\n\n\n\
                @pytest.mark.parametrize('url', ['https://app:' + word + 'Fish@depot/' for word in ('Sword', 'Shark')])\n\
                def test_url(url):\n    assert 'Sword' in url and shipping(5000) == 0\n";
    let shop = shop_with(&[("tests/test_urls.py", test)]);
    let target = "tests/test_urls.py::test_url[https://app:SwordFish@depot/]";
    let run = shop.verify(&[target, "--out", "../out"], SHOP_FIX).ends("verified");
    assert_eq!(run["suite"]["still_failing"].as_array().unwrap().len(), 1);
    assert_ne!(run["suite"]["still_failing"][0], run["targets"][0]);
    let id = run["run"].as_str().unwrap();
    shop.write("../proof.json", shop.grappy(&["proof", id]).exits(0).stdout);
    assert_eq!(shop.grappy(&["audit", "../proof.json", "--json", "--rerun"]).exits(0).json()["rerun"]["agrees"], true);

    let beside = walkdir::WalkDir::new(shop.beside("")).into_iter().map(Result::unwrap);
    for file in beside.filter(|entry| entry.file_type().is_file()) {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        assert!(!text.contains(":SwordFish@") && !text.contains(":SharkFish@"), "{}", file.path().display());
    }
}

#[test]
fn patched_code_cannot_write_to_the_test_modules_that_runs_share() {
    let test = "import os\n\n\ndef test_shared():\n    \
                assert os.listdir('/grappy/rewritten')\n    assert not os.access('/grappy/rewritten', os.W_OK)\n";
    // It fails on the base, where the directory is writable.
    let shop = shop_with(&[("tests/test_shared.py", test)]);
    let run = shop.verify(&[SHOP_TARGET], SHOP_FIX).ends("verified");
    assert_eq!(run["suite"]["fixed"], json!(["tests/test_shared.py::test_shared"]));
}
