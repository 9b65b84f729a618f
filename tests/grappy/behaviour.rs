//! What else a patch changes: recording calls, comparing them, and what the reviewer, the search and a maintainer do
//! with that.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::model::{Reply, Role, ScriptedModel};
use crate::support::project::{COMPARING, Output, Project, SHOP_FIX, SHOP_TARGET, SHOP_WRONG_FIX, fixture};

const TARGET: &str = "test_sums.py::test_target";

fn project(source: &str, tests: &str) -> Project {
    Project::with_files(&[("sums.py", source), ("test_sums.py", &format!("from sums import *\n\n{tests}"))])
}

fn edit(search: &str, replace: &str) -> String {
    format!("sums.py\n<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n")
}

fn verify(project: &Project, patch: &str) -> Value {
    Output::of(project.verify_command(&[TARGET], patch).envs(COMPARING)).ends("verified")
}

fn fix(project: &Project, model: &ScriptedModel, args: &[&str]) -> Value {
    Output::of(project.command(args).arg("--json").envs(model.settings()).envs(COMPARING)).ends("needs_approval")
}

/// The unexpected ones, each as `call: before -> after`.
fn rows(run: &Value) -> Vec<String> {
    let changes = run["behaviour"]["changes"].as_array().unwrap().iter().filter(|it| it["expected"] == false);
    let row = |change: &Value| ["call", "before", "after"].map(|field| change[field].as_str().unwrap().to_owned());
    changes.map(row).map(|[call, before, after]| format!("{call}: {before} -> {after}")).collect()
}

/// Runs every change's script as a reader would, without the run's patch and with it.
#[track_caller]
fn assert_scripts_reproduce(project: &Project, run: &Value) {
    let changes = run["behaviour"]["changes"].as_array().unwrap();
    assert!(!changes.is_empty(), "{}", run["behaviour"]);
    let check = |side: &str| {
        for change in changes {
            let mut python = Command::new("python3");
            python.args(["-B", "-c", change["script"].as_str().unwrap()]).current_dir(project.path());
            assert_eq!(Output::of(&mut python).exits(0).stdout.trim_end(), change[side], "{change:#}");
        }
    };
    check("before");
    std::fs::write(project.beside("shown.diff"), run["patch"]["diff"].as_str().unwrap()).unwrap();
    project.git(&["apply", "../shown.diff"]);
    check("after");
}

#[test]
fn a_wrong_patch_is_exposed_and_an_audit_finds_the_same() {
    let shop = Project::shop();
    let mut command = shop.verify_command(&[SHOP_TARGET, "--out", "../out"], SHOP_WRONG_FIX);
    let run = Output::of(command.envs(COMPARING)).ends("verified");
    assert!(rows(&run).contains(&"shipping(0): 499 -> 0".to_owned()), "{:#}", run["behaviour"]);
    let asked = run["behaviour"]["changes"].as_array().unwrap().last().unwrap();
    assert_eq!(json!([asked["call"], asked["expected"]]), json!(["shipping(5000)", true]));
    assert_eq!(json!([run["behaviour"]["not_compared"], run["strength"]["mutants_caught"]]), json!([[], 0]));

    let audit = Output::of(shop.command(&["audit", "../out/proof.json", "--rerun", "--json"]).envs(COMPARING));
    assert!(audit.exits(0).json()["rerun"]["result"].as_str().unwrap().contains("finds the same changes"));
    assert_scripts_reproduce(&shop, &run);
}

#[test]
fn a_constant_counts_through_methods_generators_and_coroutines() {
    let source = "LIMIT = 2\n\nclass Box:\n    def __init__(self):\n        self.items = []\n    def add(self, item):\n        \
                  self.items.append(item)\n    def is_full(self):\n        return len(self.items) >= LIMIT\n\n\
                  def first(items):\n    yield from items[:LIMIT]\n\nasync def fits(size):\n    return size <= LIMIT\n";
    let tests = "import asyncio\n\ndef test_target():\n    box = Box()\n    box.add(1)\n    box.add(2)\n    assert not box.is_full()\n\n\
                 def test_first():\n    assert list(first([7, 8])) == [7, 8]\n\ndef test_fits():\n    assert asyncio.run(fits(2))\n";
    let project = project(source, tests);
    let run = verify(&project, &edit("LIMIT = 2", "LIMIT = 3"));
    let shown = run["behaviour"]["changes"].to_string();
    assert!(["box.is_full()", "first([", "asyncio.run(fits(3))"].iter().all(|call| shown.contains(call)), "{shown}");
    assert_scripts_reproduce(&project, &run);
}

#[test]
fn a_call_that_hangs_crashes_or_varies_costs_only_itself_and_is_counted() {
    let source = "import os, time\n\ndef price(size):\n    while size == 11:\n        pass\n    if size == 12:\n        os._exit(1)\n    \
                  if size == 13:\n        return time.time_ns()\n    if size == 14:\n        open('made', 'w')\n    return size > 5\n";
    let tests = "def test_target():\n    assert price(5)\n\ndef test_small():\n    assert not price(2)\n";
    let run = verify(&project(source, tests), &edit("    return size > 5", "    return size > 3"));
    assert_eq!(rows(&run)[0], "price(4): False -> True");
    let gaps = run["behaviour"]["not_compared"].to_string();
    for why in ["did not end in time", "ended the process", "different outcomes", "tried to write"] {
        assert!(gaps.contains(why), "{why}: {gaps}");
    }
}

#[test]
fn an_argument_that_is_now_altered_draws_a_warning() {
    let tests =
        "def test_target():\n    assert least([2, 1]) == 1\n\ndef test_other():\n    assert least([1, 3, 2]) == 1\n";
    let project = project("def least(sizes):\n    return sizes[0]\n", tests);
    let run = verify(&project, &edit("    return sizes[0]", "    sizes.sort()\n    return sizes[0]"));
    assert_eq!(run["warnings"][0]["kind"], "mutates_argument", "{:#}", run["behaviour"]);
    assert_scripts_reproduce(&project, &run);
}

#[test]
fn a_change_that_no_call_reaches_is_not_called_harmless() {
    let source = "def is_big(size):\n    return size > 5\n\ndef send(socket):\n    socket.write(1)\n";
    let patch =
        edit("    return size > 5", "    return size >= 5") + &edit("    socket.write(1)", "    socket.write(2)");
    let run = verify(&project(source, "def test_target():\n    assert is_big(5)\n"), &patch);
    assert_eq!(run["behaviour"]["not_compared"], json!(["No compared call reaches `sums.py::send`."]));
}

#[test]
fn the_reviewer_adds_a_call_and_the_coder_answers_the_row_that_it_objects_to() {
    let (shop, model) = (Project::shop(), ScriptedModel::start());
    let review = |more: Value| {
        let mut review = json!({ "verdict": "no_concerns", "rationale": "It does what the test asks." });
        review.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Reply::text(review.to_string())
    };
    let call = "from shop.pricing import shipping\nshipping(-777)";
    model.script(Role::Coder, [Reply::text(SHOP_WRONG_FIX), Reply::text(SHOP_FIX)]);
    model.script(Role::Reviewer, [json!({ "calls": [call] }), json!({ "unintended": [1] }), json!({})].map(review));
    let run = fix(&shop, &model, &["fix", SHOP_TARGET]);

    assert_eq!(model.roles_called(), [Role::Coder, Role::Reviewer, Role::Reviewer, Role::Coder, Role::Reviewer]);
    let prompts: Vec<_> = model.calls().into_iter().map(|call| call.user).collect();
    assert!(prompts[1].contains(": shipping(0)\n  before: 499\n  after:  0") && !prompts[1].contains("-777"));
    assert!(prompts[2].contains("Row 1: shipping(-777)"), "{}", prompts[2]);
    assert!(prompts[3].contains("An unintended change: `shipping(-777)` gave `499`, and now gives `0`."));
    assert!(run["patch"]["diff"].as_str().unwrap().contains(">= FREE") && run["warnings"] == json!([]), "{run:#}");
}

#[test]
fn of_two_samples_that_pass_the_one_that_changes_less_is_chosen() {
    let (shop, model) = (Project::shop(), ScriptedModel::start());
    let wrong = Reply::edit(
        "shop/pricing.py",
        "    if subtotal > FREE_SHIPPING_FROM:",
        "    if not 0 < subtotal < FREE_SHIPPING_FROM:",
    );
    model.script(Role::Coder, [wrong, Reply::text(SHOP_FIX)]);
    let run = fix(&shop, &model, &["fix", SHOP_TARGET, "--best-of", "2"]);
    assert!(run["patch"]["diff"].as_str().unwrap().contains(">= FREE"), "{:#}", run["attempts"]);
}

#[test]
fn the_search_withholds_a_guess_that_breaks_a_call() {
    let tests = "def test_target():\n    assert pick([7, 8]) == 8\n";
    let project = project("def pick(items):\n    return items[0]\n", tests);
    let run = Output::of(project.command(&["fix", TARGET, "--json"]).envs(COMPARING)).ends("needs_approval");
    // `items[1]` passes the test too, and fails for a list of one.
    assert!(run["patch"]["diff"].as_str().unwrap().contains("+    return items[-1]"), "{:#}", run["patch"]);
    assert_eq!(run["search"]["withheld"], 1, "{}", run["search"]);
}

#[test]
fn a_kept_row_is_a_frozen_test_of_the_retry_and_ships_with_its_patch() {
    let (shop, model) = (Project::shop(), ScriptedModel::start());
    model.script(Role::Coder, [Reply::text(SHOP_WRONG_FIX)]);
    let first = fix(&shop, &model, &["fix", SHOP_TARGET]);
    let (id, row) = (first["run"].as_str().unwrap(), rows(&first).iter().position(|it| it.starts_with("shipping(0)")));
    let row = (row.unwrap() + 1).to_string();
    assert!(shop.grappy(&["keep", id, "9"]).exits(2).stderr.contains("has no row 9"));

    let still_wrong = Reply::edit(
        "shop/pricing.py",
        "    if subtotal > FREE_SHIPPING_FROM:",
        "    if subtotal >= 5000 or not subtotal:",
    );
    model.script(Role::Coder, [still_wrong, Reply::text(SHOP_FIX)]);
    let second = fix(&shop, &model, &["keep", id, &row]);
    let path = format!("tests/test_kept_{id}_{row}.py");
    assert!(second["attempts"][0]["refusal"].to_string().contains(&path), "{:#}", second["attempts"]);
    assert!(second["oracle"].to_string().contains(&path));

    let branch =
        shop.grappy(&["approve", second["run"].as_str().unwrap(), "--json"]).ends("committed")["branch"].take();
    let shown = shop.git(&["show", branch["name"].as_str().unwrap()]);
    for line in ["Behaviour-kept-by: maintainer", "+# maintainer asked to keep", "+    assert shipping(0) == 499"] {
        assert!(shown.contains(line), "{shown}");
    }
}

#[test]
fn a_call_that_draws_random_numbers_is_compared_unless_they_decide_its_outcome() {
    let source = "import random\n\ndef total(items):\n    return sum(random.sample(items, len(items))) + 1\n\n\
                  def toss(items):\n    return random.choice([0, total(items)])\n";
    let tests = "def test_target():\n    assert total([1, 2]) == 3\n\ndef test_toss():\n    toss([4])\n";
    let project = project(source, tests);
    let run =
        verify(&project, &edit("    return sum(random.sample(items, len(items))) + 1", "    return len(items) + 1"));
    let rows = rows(&run);
    assert!(!rows.is_empty() && rows.iter().all(|row| row.starts_with("total(")), "{rows:?}");
    assert_scripts_reproduce(&project, &run);
}

#[test]
fn a_django_view_is_compared_by_the_rows_that_it_leaves_and_no_script_opens_the_sites_database() {
    let project = Project::empty();
    project.copy_in(&fixture("library"));
    project.commit();
    let returns_every_loan = "library/views.py\n<<<<<<< SEARCH\n    member.loans.update(returned=False)\n=======\n    \
                              member.loans.model.objects.update(returned=True)\n>>>>>>> REPLACE\n";
    let mut command = project.verify_command(&["test_loans_are_returned"], returns_every_loan);
    let run = Output::of(command.envs(COMPARING)).ends("verified");

    let is_for_the_visitor = |row: &String| row.matches("Member.objects.create(").count() == 2;
    let at =
        rows(&run).iter().position(|row| is_for_the_visitor(row) && row.ends_with("flat=True)): [False] -> [True]"));
    let change = &run["behaviour"]["changes"][at.unwrap_or_else(|| panic!("{:#}", run["behaviour"]))];
    let mut python = Command::new(project.python_with("Django>=4.2,<6"));
    python.args(["-B", "-c", change["script"].as_str().unwrap()]).current_dir(project.path());
    assert_eq!(Output::of(&mut python).exits(0).stdout, "[False]\n");
    assert_eq!(project.git(&["status", "--porcelain"]), "");

    project.write("library/test_kept.py", change["test"].as_str().unwrap());
    let mut python = Command::new(python.get_program());
    python.args(["-B", "manage.py", "test", "library.test_kept"]).current_dir(project.path());
    assert!(Output::of(&mut python).exits(0).stderr.contains("Ran 1 test"));
}

#[test]
fn the_call_at_which_a_long_test_fails_is_compared_with_the_clock_that_the_test_set() {
    let source = "class Clock:\n    def __init__(self):\n        self.now = 0\n        self.config = {}\n\n\
                  class Offer:\n    def __init__(self, clock):\n        self._clock = clock\n\n    \
                  def is_open(self):\n        return self._clock.now == self._clock.config['end']\n\ndef double(size):\n    return 2 * size\n";
    let tests = "def test_target():\n    for size in range(100):\n        double(size)\n    clock = Clock()\n    \
                 offer = Offer(clock)\n    clock.now = 9\n    clock.config['end'] = 9\n    assert not offer.is_open()\n";
    let run = verify(
        &project(source, tests),
        &edit(
            "        return self._clock.now == self._clock.config['end']",
            "        return self._clock.now < self._clock.config['end']",
        ),
    );
    let asked = run["behaviour"]["changes"].as_array().unwrap().last().unwrap();
    assert!(
        asked["expected"] == true && asked["call"].as_str().unwrap().contains("clock.config[\"end\"] = 9"),
        "{asked:#}"
    );
}

#[test]
fn a_huge_input_is_written_as_the_text_that_it_repeats() {
    let tests = "def test_target():\n    assert not fits('/' + '9' * 5000)\n";
    let project = project("def fits(path):\n    return bool(path)\n", tests);
    let run = verify(&project, &edit("    return bool(path)", "    return 0 < len(path) < 4096"));
    let asked = run["behaviour"]["changes"].as_array().unwrap().last().unwrap();
    assert_eq!(json!([asked["call"], asked["expected"]]), json!([r#"fits(("/" + "9" * 5000))"#, true]));
    assert_scripts_reproduce(&project, &run);
}

#[test]
fn a_near_call_raises_only_errors_that_its_script_can_name() {
    let source = "from queue import Empty\n\ndef attempt(job):\n    try:\n        return job()\n    except Empty:\n        return 0\n";
    let tests = "def test_target():\n    def job():\n        raise KeyError()\n    assert attempt(job) == 0\n";
    let run = verify(&project(source, tests), &edit("    except Empty:", "    except (Empty, KeyError, NameError):"));
    let rows = rows(&run);
    assert!(!rows.is_empty() && !rows.iter().any(|row| row.contains("Empty")), "{rows:#?}");
}
