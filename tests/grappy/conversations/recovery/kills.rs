//! SIGKILL, at seeded random moments and at the worst ones.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::invariants::has_sandbox;
use super::{FIX, REPRO, Site, pause};
use crate::support::github::MAINTAINER;
use crate::support::processes::Daemon;

/// Events, and calls to GitHub and to the model.
fn happenings(site: &Site) -> usize {
    let calls = site.github.state().traffic.len() + site.model.calls().len();
    calls + site.count("fix_events") as usize
}

/// Each worker lives for up to `most` happenings and a moment more, so the kills fall alike on a slow machine.
fn kill_at_random(site: &Site, seed: u64, kills: usize, most: usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (began, runs, mut places) = (Instant::now(), Cell::new(1), BTreeMap::<String, u32>::new());
    site.ask(FIX);
    for _ in 0..kills {
        let deadline = happenings(site) + random.usize(1..=most);
        let worker = site.worker();
        site.until("it is time for a kill", || {
            if site.is_done() {
                site.ask(FIX);
                runs.set(runs.get() + 1);
            }
            // A job that dies ten times in a row is rightly given up.
            happenings(site) >= deadline && site.count("jobs WHERE claims - failures >= 8") == 0
        });
        std::thread::sleep(Duration::from_millis(random.u64(..200)));
        drop(worker);
        site.make_leases_endless();
        let latest = site.query::<(String,)>("SELECT status FROM change_runs ORDER BY issue DESC LIMIT 1").pop();
        *places.entry(latest.unwrap_or_default().0).or_default() += 1;
    }
    let (_worker, runs) = (site.worker(), runs.get());
    site.see_it_through();
    site.assert_nothing_lost(&vec!["pr_opened"; runs]);
    let calls = ["started", "finished"].map(|end| site.count(&format!("fix_events WHERE kind = 'model_call_{end}'")));
    println!("{kills} kills in {runs} runs and {:.0?}, by status: {places:?}", began.elapsed());
    println!("model calls started and finished: {calls:?}; made: {}", site.model.calls().len());
}

#[test]
fn a_run_outlives_a_few_kills() {
    kill_at_random(&Site::lamp(), 1, 6, 10);
}

#[test]
#[ignore = "kills 200 workers, which takes many minutes"]
fn opt_in_runs_outlive_200_kills() {
    kill_at_random(&Site::lamp(), 2, 200, 6);
}

/// As when a service manager or the kernel kills all of Grappy's processes at once.
fn nothing_outlives_a_worker_that_is_killed_with_its_supervisors(settings: &[(&'static str, String)]) {
    let daemon = Daemon::new();
    let body = format!("{}\nsignal.pause()", daemon.start()).replace('\n', "\n    ");
    let mut site = Site::lamp_tested_by(&format!("import signal, subprocess\n\n\ndef test_lamp(capfd):\n    {body}\n"));
    site.world.settings.extend(["GRAPPY_CAP_TEST_SECONDS", "GRAPPY_CAP_SUITE_SECONDS"].map(|cap| (cap, "900".into())));
    site.world.settings.extend_from_slice(settings);
    let (worker, issue) = (site.worker(), site.ask(REPRO));
    site.until("the test runs", || daemon.process().is_some());
    let workspace = site.workspaces.borrow()[0].clone();
    assert!(has_sandbox(&workspace));
    assert_eq!(site.containers_of(&workspace).is_empty(), settings.is_empty());

    pause(&worker);
    for thread in std::fs::read_dir(format!("/proc/{}/task", worker.pid())).unwrap() {
        for child in std::fs::read_to_string(thread.unwrap().path().join("children")).unwrap().split_whitespace() {
            killpg(Pid::from_raw(child.parse().unwrap()), Signal::SIGKILL).ok();
        }
    }
    drop(worker);
    issue.comment(MAINTAINER, "/grappy cancel");
    let _worker = site.worker();
    site.see_it_through();
    site.assert_nothing_lost(&["cancelled"]);
    assert_eq!(daemon.process(), None);
}

#[test]
fn no_process_outlives_a_worker_that_is_killed_with_its_supervisors() {
    nothing_outlives_a_worker_that_is_killed_with_its_supervisors(&[]);
}

#[test]
#[ignore = "needs Podman and GRAPPY_TEST_IMAGE"]
fn no_container_outlives_a_worker_that_is_killed_with_its_supervisors() {
    let image = std::env::var("GRAPPY_TEST_IMAGE").expect("GRAPPY_TEST_IMAGE is not set");
    let settings = [("GRAPPY_SANDBOX", "podman".to_owned()), ("GRAPPY_SANDBOX_IMAGE", image)];
    nothing_outlives_a_worker_that_is_killed_with_its_supervisors(&settings);
}
