//! What a repository's code can and cannot do, in each kind of sandbox.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt as _;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::processes::{Daemon, eventually};
use crate::support::project::{Output, Project, fixture, shared_home};

macro_rules! in_both_kinds {
    ($($test:ident),* $(,)?) => {
        mod namespaces {
            $(#[test] fn $test() { super::$test("namespaces") })*
        }
        mod podman {
            $(#[test] #[ignore = "needs Podman and GRAPPY_TEST_IMAGE"] fn $test() { super::$test("podman") })*
        }
    };
}

in_both_kinds!(
    tests_can_do_the_usual_things_and_no_more,
    a_run_that_will_not_stop_is_killed_and_recorded_as_124,
    a_daemon_ends_with_its_run_and_a_flood_of_output_is_cut,
    nothing_outlives_an_interrupted_grappy,
    nothing_outlives_a_killed_grappy,
    a_tracked_file_that_is_rewritten_and_restored_shows,
);

const LAMP_OFF: &str = "def is_on():\n    return False\n";
const TARGET: &str = "tests/test_lamp.py";
const SECRET: &str = "a-value-from-the-operators-shell";

fn turn_on(body: &str) -> String {
    format!("lamp.py\n<<<<<<< SEARCH\n    return False\n=======\n{body}    return True\n>>>>>>> REPLACE\n")
}

/// A project whose one test runs `body` before it looks at the lamp.
fn project_that(body: &str) -> Project {
    let body: String = body.lines().map(|line| format!("    {line}\n")).collect();
    let imports = "import os, signal, socket, subprocess\nimport lamp";
    let test = format!("{imports}\n\ndef test_lamp(capfd):\n{body}    assert lamp.is_on()\n");
    Project::with_files(&[("lamp.py", LAMP_OFF), (TARGET, &test)])
}

fn image() -> String {
    std::env::var("GRAPPY_TEST_IMAGE").expect("GRAPPY_TEST_IMAGE names an image with Python and a C compiler")
}

pub fn inside(kind: &str, mut grappy: Command) -> Command {
    grappy.env("GRAPPY_SANDBOX", kind);
    if kind == "podman" {
        grappy.env("GRAPPY_SANDBOX_IMAGE", image());
    }
    grappy
}

fn podman(args: &[&str]) -> String {
    Output::of(Command::new("podman").args(args)).exits(0).stdout.trim().to_owned()
}

/// The project of `fixtures/sandbox`, and the command that verifies it.
fn probing(kind: &str, listener: &TcpListener) -> (Project, Command) {
    let project = Project::empty();
    project.copy_in(&fixture("sandbox"));
    let paths = [project.path(), shared_home(), "/etc/shadow".into()];
    // An image has a shadow file of its own.
    let paths = &paths[..if kind == "podman" { 2 } else { 3 }];
    let port = listener.local_addr().unwrap().port();
    let host = json!({"port": port, "secret": SECRET, "paths": paths, "memory_mb": 400, "processes": 64});
    project.write("tests/host.json", host.to_string());
    project.commit();

    let limits = ["--sandbox-memory-mb=400", "--sandbox-processes=64"];
    let mut grappy =
        inside(kind, project.verify_command(&["tests/test_allowed.py", "tests/test_denied.py"], turn_on("")));
    grappy.args(limits).env("OPERATORS_TOKEN", SECRET).env("ftp_proxy", format!("http://me:{SECRET}@127.0.0.1:{port}"));
    (project, grappy)
}

fn tests_can_do_the_usual_things_and_no_more(kind: &str) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (_project, mut grappy) = probing(kind, &listener);
    let run = Output::of(&mut grappy).ends("verified");
    let expected = json!({
        "kind": kind,
        "image": (kind == "podman").then(image),
        "memory_bytes": 400 << 20,
        "memory_per_process": false,
        "disk_bytes": 16_u64 << 30,
        "processes": 64,
        "output_bytes": 4 << 20,
        "network": false,
    });
    assert_eq!(run["environment"]["sandbox"], expected);
}

#[test]
#[ignore = "needs root, to become another user, and pip for the system's Python"]
fn an_ordinary_user_gets_the_same_sandbox_and_can_clean_up_after_it() {
    const USER: u32 = 54321;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (project, as_root) = probing("namespaces", &listener);
    std::fs::copy(as_root.get_program(), project.beside("grappy")).unwrap();
    Output::of(Command::new("chown").args(["-R", &format!("{USER}:{USER}")]).arg(project.beside(""))).exits(0);

    let mut grappy = Command::new(project.beside("grappy"));
    grappy.uid(USER).gid(USER).args(as_root.get_args()).current_dir(project.path());
    grappy.envs(as_root.get_envs().filter_map(|(name, value)| Some((name, value?))));
    grappy.env("HOME", project.beside("")).env("GRAPPY_HOME", project.beside("home")).env("PATH", "/usr/bin:/bin");
    let run = Output::of(grappy.env_remove("PYENV_ROOT")).ends("verified");
    assert_eq!(run["environment"]["sandbox"]["processes"], 64);
    let left = walkdir::WalkDir::new(project.beside("home/work")).into_iter().map(Result::unwrap);
    assert_eq!(left.filter(|entry| entry.file_name() == "locked").count(), 0);
}

/// The first test run that `verify` records: the target, unpatched.
fn red_run(kind: &str, project: &Project, flags: &[&str]) -> Value {
    let mut grappy = inside(kind, project.verify_command(&[TARGET], turn_on("")));
    let output = Output::of(grappy.args(flags).arg("--out").arg(project.beside("out")));
    let report = std::fs::read(project.beside("out/test_report.json")).unwrap_or_else(|_| panic!("{output}"));
    serde_json::from_slice::<Value>(&report).unwrap()["test_runs"][0].take()
}

fn a_run_that_will_not_stop_is_killed_and_recorded_as_124(kind: &str) {
    let daemon = Daemon::new();
    let deaf =
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\nif not lamp.is_on():\n    signal.pause()";
    let project = project_that(&format!("{}\n{deaf}", daemon.start()));
    assert_eq!(red_run(kind, &project, &["--suite-seconds=2", "--test-seconds=1"])["exit_code"], 124);
    assert_eq!(daemon.process(), None);
}

fn a_daemon_ends_with_its_run_and_a_flood_of_output_is_cut(kind: &str) {
    let daemon = Daemon::new();
    let flood = "if not lamp.is_on():\n    with capfd.disabled():\n        print('first word', '.\\n' * 2_200_000, 'last word')";
    let red = red_run(kind, &project_that(&format!("{}\n{flood}", daemon.start())), &[]);
    assert_eq!(red["exit_code"], 1);
    assert_eq!(daemon.process(), None);

    let output = red["output"].as_str().unwrap();
    assert!(output.len() < (4 << 20) + 100);
    for kept in ["first word", "bytes of output left out]", "last word"] {
        assert!(output.contains(kept), "{kept}");
    }
}

fn nothing_outlives_an_interrupted_grappy(kind: &str) {
    nothing_outlives(kind, Signal::SIGTERM);
}

fn nothing_outlives_a_killed_grappy(kind: &str) {
    nothing_outlives(kind, Signal::SIGKILL);
}

#[test]
fn nothing_outlives_a_killed_grappy_even_with_no_sandbox() {
    nothing_outlives("none", Signal::SIGKILL);
}

fn nothing_outlives(kind: &str, signal: Signal) {
    let daemon = Daemon::new();
    let project = project_that(&format!("{}\nsignal.pause()", daemon.start()));
    // Longer than this test waits, so that no timeout can do the work.
    let mut grappy = inside(kind, project.command(&["repro", TARGET, "--test-seconds=900", "--suite-seconds=900"]));
    let mut grappy = grappy.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let process = eventually("the daemon runs", || daemon.process());
    let cgroups = std::fs::read_to_string(process.join("cgroup")).unwrap();
    let has_container = || podman(&["ps", "--all", "--quiet"]).lines().any(|id| cgroups.contains(id));
    assert!(kind != "podman" || has_container());

    kill(Pid::from_raw(grappy.id().cast_signed()), signal).unwrap();
    grappy.wait().unwrap();
    let is_gone = || daemon.process().is_none() && !(kind == "podman" && has_container());
    match signal {
        Signal::SIGKILL => eventually("all is gone", || is_gone().then_some(())),
        _ => assert!(is_gone()),
    }
}

fn a_tracked_file_that_is_rewritten_and_restored_shows(kind: &str) {
    let rewrite = format!("    text = open('{TARGET}').read()\n    open('{TARGET}', 'w').write(text)\n");
    let project = project_that("");
    let run = Output::of(&mut inside(kind, project.verify_command(&[TARGET], turn_on(&rewrite)))).ends("refused");
    assert!(run["cause"].as_str().unwrap().contains("changes tracked files"), "{}", run["cause"]);
}

#[test]
fn the_network_is_there_when_the_repository_asks_and_the_evidence_says_so() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let project = project_that(&format!("socket.create_connection(('localhost', {port})).close()"));
    project.write(".github/grappy.toml", "network = \"always\"\n");
    project.commit();
    let run = Output::of(&mut inside("namespaces", project.verify_command(&[TARGET], turn_on("")))).ends("verified");
    assert_eq!(run["environment"]["sandbox"]["network"], true);
}

#[test]
fn the_evidence_claims_no_limit_when_there_is_no_sandbox() {
    let project = project_that("");
    let run = Output::of(&mut inside("none", project.command(&["repro", "--json", TARGET]))).ends("reproduced");
    let facts = &run["environment"]["sandbox"];
    let claims = ["kind", "memory_bytes", "processes", "network"].map(|name| &facts[name]);
    assert_eq!(json!(claims), json!(["none", null, null, true]));
}

#[test]
fn with_no_working_sandbox_grappy_refuses_and_says_how_to_get_one() {
    let project = project_that("");
    std::fs::create_dir(project.beside("bin")).unwrap();
    symlink(which::which("git").unwrap(), project.beside("bin/git")).unwrap();

    // A user namespace of the test's own, which allows no further one, and a PATH with no engine.
    let script = r#"echo 0 > /proc/sys/user/max_user_namespaces && PATH="$0" exec "$@""#;
    let repro = project.command(&["repro", TARGET]);
    let mut grappy = Command::new("unshare");
    grappy.args(["--map-root-user", "sh", "-c", script]).arg(project.beside("bin")).current_dir(project.path());
    grappy.arg(repro.get_program()).args(repro.get_args()).arg("--sandbox=auto");
    grappy.envs(repro.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let refusal = Output::of(&mut grappy).exits(2).stderr;
    for said in ["No sandbox works", "could not run podman", "could not run docker", "hint:", "sysctl"] {
        assert!(refusal.contains(said), "{refusal}");
    }
}

#[test]
#[ignore = "needs Podman and GRAPPY_TEST_IMAGE"]
fn only_expired_containers_are_swept() {
    let create = |expiry: i64| podman(&["create", &format!("--label=grappy.expires={expiry}"), &image(), "true"]);
    let (expired, awaited) = (create(1), create(jiff::Timestamp::now().as_second() + 3600));
    Output::of(&mut inside("podman", project_that("").command(&["repro", TARGET]))).exits(0);
    let left = podman(&["ps", "--all", "--quiet", "--no-trunc"]);
    podman(&["rm", "--ignore", &expired, &awaited]);
    assert_eq!((left.contains(&expired), left.contains(&awaited)), (false, true));
}
