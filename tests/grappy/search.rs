//! The built-in search, alone and before a model.

use serde_json::{Value, json};

use crate::support::model::{Reply, Role, ScriptedModel};
use crate::support::project::{Output, Project, SHOP_TARGET};

fn project(source: &str, tests: &str) -> Project {
    Project::with_files(&[("sums.py", source), ("test_sums.py", &format!("from sums import *\n\n{tests}"))])
}

fn fix_with(model: &ScriptedModel, project: &Project, target: &str) -> Value {
    let mut command = project.command(&["fix", target, "--json", "--search-first", "200"]);
    Output::of(command.envs(model.settings())).exits(0).ends("needs_approval")
}

#[track_caller]
fn assert_adds(run: &Value, lines: &str) {
    let diff = run["patch"]["diff"].as_str().unwrap();
    assert!(diff.contains(lines), "{diff}");
}

#[test]
fn on_request_it_goes_before_a_model_and_its_patch_is_reviewed() {
    let model = ScriptedModel::start();
    model.script(Role::Reviewer, [Reply::review("It is right.", &["The docs give another threshold."])]);
    let shop = Project::shop();
    let run = fix_with(&model, &shop, SHOP_TARGET);
    let listed = shop.grappy(&["runs", "--json"]).json();
    assert_eq!(json!([run["guess"], listed[0]["guess"]]), json!([true, true]));
    assert_eq!(model.roles_called(), [Role::Reviewer, Role::Coder]);
    assert!(model.calls()[0].user.contains("+    if subtotal >= FREE_SHIPPING_FROM:"));
    assert_eq!(
        json!([run["patch"]["proposer"]["kind"], run["warnings"][0]["kind"]]),
        json!(["search", "reviewer_concern"])
    );
}

#[test]
fn new_logic_is_left_to_a_model_if_there_is_one_and_that_costs_no_attempt() {
    let source = "def mean(values):\n    return sum(values) / len(values)\n";
    let tests = "def test_empty():\n    assert mean([]) == 0\n\ndef test_some():\n    assert mean([1, 3]) == 2\n";
    let (project, model) = (project(source, tests), ScriptedModel::start());
    let fix = "*** Begin Patch\n*** Update File: sums.py\n@@ def mean(values):\n\
               -    return sum(values) / len(values)\n+    return sum(values) / (len(values) or 1)\n*** End Patch\n";
    model.script(Role::Coder, [Reply::text(fix)]);

    let run = fix_with(&model, &project, "test_sums.py::test_empty");
    assert_adds(&run, "+    return sum(values) / (len(values) or 1)\n");
    assert_eq!(model.roles_called(), [Role::Coder, Role::Reviewer]);
    assert_eq!(run["attempts"].as_array().unwrap().len(), 1);
    // `len(values) + 1` suits the target, and breaks the other test.
    assert!(run["search"]["passed_targets"].as_u64() > Some(0), "{}", run["search"]);

    let alone = project.grappy(&["fix", "test_sums.py::test_empty", "--json"]).exits(0).ends("needs_approval");
    assert_adds(&alone, "+    if not values:\n+        return 0\n");
}

#[test]
fn a_constant_is_fixed_past_edits_that_never_end() {
    let source = "STEP = 3\n\ndef steps(left):\n    count = 0\n    while left > 0:\n        left -= STEP\n        \
                  count += 1\n    return count\n";
    let tests = "def test_it():\n    assert [steps(n) for n in (0, 4, 8, 9, 40)] == [0, 1, 2, 3, 10]\n";
    let run = project(source, tests).grappy(&["fix", "test_sums.py", "--json"]).exits(0).ends("needs_approval");
    assert_adds(&run, "-STEP = 3\n+STEP = 4\n");
}

#[test]
fn at_its_cap_it_shows_the_closest_edit_and_why_that_fell_short() {
    let tests = "def test_at():\n    assert is_big(5)\n\ndef test_contrary():\n    assert not is_big(5)\n";
    let project = project("def is_big(size):\n    return size > 5\n", tests);
    let output = project.grappy(&["fix", "test_sums.py::test_at", "--json", "--search-edits", "3"]);
    let run = output.exits(1).ends("escalated");
    let cause = run["cause"].as_str().unwrap();
    assert!(cause.contains("tried 3 small edits") && cause.contains("test_contrary"), "{cause}");
    assert!(run["attempts"][0]["tree"].is_string() && run["patch"].is_null(), "{run}");
}

#[test]
fn an_edit_that_makes_another_test_hang_never_reaches_the_judge_even_in_a_long_suite() {
    let tests = "def test_at():\n    assert is_big(5)\n\ndef test_waits():\n    while is_big(5):\n        pass\n";
    for others in [0, 800] {
        let project = project("def is_big(size):\n    return size > 5\n", tests);
        project.write("test_others.py", String::from_iter((0..others).map(|it| format!("def test_{it}(): pass\n"))));
        project.commit();
        let output = project.grappy(&["fix", "test_sums.py::test_at", "--json", "--search-edits", "1"]);
        let run = output.exits(1).ends("escalated");
        assert_eq!(json!([run["search"]["passed_targets"], run["attempts"][0]["tree"]]), json!([1, null]), "{run}");
    }
}
