//! `grappy resume`, `cancel` and `retry`, and the same on the local dashboard.

use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::local_dashboard::{outcome, visit};
use crate::support::model::{Reply, Role, ScriptedModel};
use crate::support::project::{Output, Project, SHOP_FIX, SHOP_TARGET};

/// Returns once the model has been asked in this role, with the run's id.
fn start_fix(shop: &Project, model: &ScriptedModel, until: Role, flags: &[&str]) -> (Child, String) {
    let mut fix = shop.command(&[&["fix", SHOP_TARGET], flags].concat());
    let child = fix.envs(model.settings()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    model.wait_for_call(until);
    (child, shop.grappy(&["runs", "--json"]).json()[0]["run"].as_str().unwrap().to_owned())
}

fn end(mut child: Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
    child.wait().unwrap();
}

#[test]
fn a_killed_run_is_interrupted_and_is_resumed_cancelled_and_retried_in_the_terminal() {
    let (shop, model) = (Project::shop(), ScriptedModel::start());
    let grappy = |args: &[&str]| Output::of(shop.command(args).envs(model.settings()));
    model.script(Role::Coder, [Reply::text(SHOP_FIX)]);
    model.script(Role::Reviewer, [Reply::Silence, Reply::review("It is right.", &[])]);
    let (fix, id) = start_fix(&shop, &model, Role::Reviewer, &["--attempts", "1"]);
    assert!(grappy(&["resume", &id]).exits(2).stderr.contains("another process is working on it"));
    assert_eq!(grappy(&["runs", "--json"]).json()[0]["interrupted"], false);

    end(fix, Signal::SIGKILL);
    assert!(grappy(&["runs"]).stdout.contains(&format!("{id}  interrupted")));
    let run = grappy(&["replay", &id, "--json"]).json();
    assert_eq!((&run["interrupted"], &run["code"]), (&json!(true), &json!("interrupted")));
    assert!(shop.grappy(&["resume", &id]).exits(2).stderr.contains("Set GRAPPY_MODEL"));
    for _twice in 0..2 {
        grappy(&["resume", &id, "--json"]).exits(0).ends("needs_approval");
    }
    assert_eq!(model.roles_called().iter().filter(|role| **role == Role::Coder).count(), 1);

    assert!(grappy(&["cancel", &id]).exits(2).stderr.contains("add --yes"));
    for _twice in 0..2 {
        grappy(&["cancel", &format!("grappy/{id}"), "--yes", "--json"]).exits(0).ends("cancelled");
    }
    assert!(grappy(&["resume", &id]).exits(2).stderr.contains(&format!("`grappy retry {id}`")));

    shop.git(&["commit", "--quiet", "--allow-empty", "-m", "Go on"]);
    let retried = grappy(&["retry", &id, "look", "again", "--json"]).exits(0);
    let (retry, head) = (retried.ends("needs_approval"), shop.git(&["rev-parse", "HEAD"]));
    assert_eq!((&retry["base"]["commit"], &retry["retry"]["hint"]), (&json!(head), &json!("look again")));
    assert!(retried.stderr.contains(&head[..7]), "{retried}");
    assert!(retried.stderr.contains("lifts the lower caps of the earlier run: attempts 1."), "{retried}");
    assert_eq!(grappy(&["retry", &id, "look", "again", "--json"]).exits(0).json()["run"], retry["run"]);
}

#[test]
fn the_dashboard_resumes_a_run_whose_terminal_was_closed_and_approves_only_where_it_was_made() {
    let (shop, model) = (Project::shop(), ScriptedModel::start());
    model.script(Role::Coder, [Reply::Silence, Reply::text(SHOP_FIX)]);
    let (fix, id) = start_fix(&shop, &model, Role::Coder, &["--attempts", "1"]);
    // The server's own repository has the run's commit too.
    let clone = shop.beside("clone");
    shop.git(&["clone", "--quiet", ".", clone.to_str().unwrap()]);
    let mut serve = shop.command(&["serve", "--local"]);
    serve.envs(model.settings()).current_dir(&clone);
    let ((_server, visitor), page) = (visit(serve), format!("/runs/{id}"));
    let stream = visitor.listen(&format!("{page}/live"));

    end(fix, Signal::SIGHUP);
    visitor.finish(stream).says(200, "");
    visitor.get("/").says(200, ">Interrupted<");
    visitor.get(&page).says(200, "Interrupted: nothing is working").says(200, "/actions/resume");
    for _click in 0..2 {
        visitor.submit(&format!("{page}/actions/resume"), &[]).leads_to();
    }
    assert_eq!(outcome(&visitor, &page)["status"], "needs_approval");
    let waiting = visitor.get(&page);
    waiting.says(200, "Lift this run's lower caps: attempts 1").says(200, "Discard it, and cancel");
    visitor.submit(&format!("{page}/actions/cancel"), &[]).says(409, "did not show");

    std::fs::rename(shop.path(), shop.beside("moved")).unwrap();
    let approve = visitor.submit(&format!("{page}/actions/approve"), &[("shown", &waiting.field("shown"))]);
    approve.says(409, "is no longer at").says(409, "--repo DIR");
    let in_the_clone = |args: &[&str]| Output::of(shop.command(args).current_dir(&clone));
    assert!(in_the_clone(&["approve", &id]).exits(2).stderr.contains("is no longer at"));
    in_the_clone(&["approve", &id, "--repo", "../moved", "--json"]).exits(0).ends("committed");
    assert_eq!(crate::support::project::git(&clone, &["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn a_refused_patch_has_a_cause_and_a_next_step_and_is_not_retried() {
    let shop = Project::shop();
    shop.write("shop/pricing.py", shop.read("shop/pricing.py").replace("return SHIPPING", "return +SHIPPING"));
    let [useless, coloured] = ["--no-color", "--color"].map(|flag| shop.git(&["diff", flag]) + "\n");
    shop.git(&["checkout", "shop"]);
    let run = shop.verify(&[SHOP_TARGET], coloured).ends("refused");
    assert_eq!(run["code"], "patch_malformed");
    assert!(run["next_step"].as_str().unwrap().contains("--no-color"), "{}", run["cause"]);

    let run = shop.verify(&[SHOP_TARGET], useless).ends("refused");
    let id = run["run"].as_str().unwrap();
    assert!(run["next_step"].as_str().unwrap().contains("Change the patch"));
    assert!(shop.grappy(&["retry", id]).exits(2).stderr.contains("would test the same one"));
    let (_server, visitor) = visit(shop.command(&["serve", "--local"]));
    let page = visitor.get(&format!("/runs/{id}"));
    assert!(!page.says(200, ">Still fails<").says(200, "Look for a patch").text.contains("/actions/retry"));
}

#[test]
fn a_cost_that_is_unknown_is_never_zero_and_a_reservation_is_called_an_estimate() {
    let prices = ["--model-input-usd", "3", "--model-output-usd", "15"];
    let zero = regex::Regex::new(r"\$0\.00\D").unwrap();
    for (flags, field, in_lists, in_settings) in
        [(&[][..], "unpriced", "unpriced", "Unknown cost"), (&prices[..], "estimated", "est. $", "An estimated $")]
    {
        let (shop, model) = (Project::shop(), ScriptedModel::start());
        model.script(Role::Coder, [Reply::Silence]);
        let (fix, id) = start_fix(&shop, &model, Role::Coder, flags);
        shop.grappy(&["cancel", &id]).exits(0);
        assert_eq!(fix.wait_with_output().unwrap().status.code(), Some(2));
        assert!(shop.grappy(&["runs"]).stdout.contains(in_lists));

        let (_server, visitor) = visit(shop.command(&["serve", "--local"]));
        for page in ["/", &format!("/runs/{id}")] {
            assert!(!zero.is_match(&visitor.get(page).says(200, in_lists).text), "{page}");
        }
        let days = visitor.get("/runs.json").json()["days"].take();
        let spent_on = days.as_array().unwrap().iter().rposition(|day| day[field] == true).unwrap();
        // Unless midnight has just passed.
        if spent_on == 29 {
            visitor.get("/settings").says(200, in_settings);
            assert_eq!(visitor.get("/settings.json").json()["repositories"][0]["spent_today"][field], true);
        }
    }
}
