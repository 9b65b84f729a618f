//! Several workers on PostgreSQL, of which some are paused or lost.

use std::sync::Arc;
use std::time::Instant;

use nix::sys::signal::Signal;
use tokio::sync::Notify;

use super::{FIX, MISTYPED, REPRO, Site, a_plan, signal};
use crate::support::github::Fault;
use crate::support::model::{Reply, Role};
use crate::support::service::Server;

#[test]
#[ignore = "needs a PostgreSQL server in GRAPPY_TEST_POSTGRES_URL"]
fn a_worker_that_was_paused_past_its_leases_appends_nothing_and_writes_nothing() {
    let (site, answer) = (Site::lamp().on_postgres(), Arc::new(Notify::new()));
    site.ask(FIX);
    site.settle();

    // It is about to open a pull request, to write a status comment and to append a reply.
    site.model.script(Role::Planner, [Reply::Held(Arc::clone(&answer), a_plan().into()), a_plan()]);
    let paused = site.worker();
    site.ask(FIX);
    site.model.wait_for_calls(4);
    site.until("both runs have their comments", || site.count("status_comments") == 2);
    let looks = site.github.state().calls_of("issues/list-comments").len();
    site.github.state().inject("git/create-ref", Fault::HeldAnswer, 1);
    site.github.state().inject("issues/list-comments", Fault::HeldAnswer, 1);
    site.approve_what_waits();
    site.ask(MISTYPED);
    site.github.wait_until("both answers are held", |state| {
        !state.calls_of("git/create-ref").is_empty() && state.calls_of("issues/list-comments").len() > looks
    });
    signal(&paused, Signal::SIGSTOP);
    answer.notify_one();
    site.github.state().held_answers.add_permits(2);

    let other = site.worker();
    site.see_it_through();
    assert!(other.terminate().success());
    let traces = || (site.count("fix_events"), site.github.state().writes().len(), site.model.calls().len());
    let before = traces();
    signal(&paused, Signal::SIGCONT);
    (0..3).for_each(|_| drop(paused.wait_for("the job is left for whoever has it next")));
    assert!(paused.terminate().success());

    assert_eq!(traces(), before);
    site.assert_nothing_lost(&["pr_opened", "pr_opened", "unreproducible"]);
}

/// With a home of its own, which starts empty.
fn machine(site: &Site, name: &str) -> Server {
    let mut worker = site.grappy(&["worker"]);
    worker.env("GRAPPY_HOME", site.path(name));
    site.worker_from(worker)
}

/// Stops a worker at a moment when it has a run in hand. Gives the leases that it holds then.
fn stop_at_work(site: &Site, worker: &Server, name: &str) -> String {
    let holder = std::fs::read_dir(site.path(name).join("workers")).unwrap().next().unwrap().unwrap().file_name();
    let leases = format!("jobs WHERE lease LIKE '{}.%'", holder.display());
    site.until("it has a run in hand", || {
        signal(worker, Signal::SIGSTOP);
        let runs = "SELECT id FROM change_runs WHERE status IN ('reproducing', 'fixing') AND targets LIKE '%lamp%'";
        let is_at_work = site.count(&format!("{leases} AND kind = 'repair' AND subject IN ({runs})")) > 0;
        if !is_at_work {
            signal(worker, Signal::SIGCONT);
        }
        is_at_work
    });
    println!("{name} holds {:?}", site.query::<(String,)>(&format!("SELECT kind FROM {leases}")));
    leases
}

#[test]
#[ignore = "needs a PostgreSQL server in GRAPPY_TEST_POSTGRES_URL, and many minutes"]
fn opt_in_three_workers_finish_200_runs_while_one_is_killed_and_one_is_paused() {
    let (site, began) = (Site::lamp().on_postgres(), Instant::now());
    let [killed, paused, _steady] = ["killed", "paused", "steady"].map(|name| machine(&site, name));
    let kinds = (0..200).map(|number| match number % 20 {
        0 => (FIX, "pr_opened"),
        4 | 8 | 12 | 16 => (REPRO, "reproduced"),
        _ => (MISTYPED, "unreproducible"),
    });
    let endings: Vec<_> = kinds.map(|(command, ending)| (site.ask(command), ending).1).collect();
    let until_ended = |runs| {
        let ended = "change_runs WHERE status IN ('pr_opened', 'reproduced', 'unreproducible')";
        site.until("more runs have ended", || site.is_done() || site.count(ended) >= runs);
    };

    until_ended(40);
    let leases = stop_at_work(&site, &paused, "paused");
    let pause = Instant::now();
    site.until("others have taken its jobs", || !site.is_done() && site.count(&leases) == 0);
    println!("its jobs were taken over after {:.0?}", pause.elapsed());
    signal(&paused, Signal::SIGCONT);

    until_ended(100);
    let leases = stop_at_work(&site, &killed, "killed");
    let kill = Instant::now();
    drop(killed);
    site.until("others have taken its jobs", || site.is_done() || site.count(&leases) == 0);
    println!("its jobs were taken over after {:.0?}", kill.elapsed());
    site.see_it_through();
    println!("200 runs took {:.0?}, and {} writes to GitHub", began.elapsed(), site.github.state().writes().len());
    let resumed = site.count("fix_events WHERE kind = 'run_started'") - 200;
    println!("{resumed} runs were resumed");
    assert!(resumed >= 2);

    // Only its own machine can clear what it left on its disk.
    let _back = machine(&site, "killed");
    site.assert_nothing_lost(&endings);
}
