//! Runs pytest, unittest or Django's runner under Grappy's plugin, which is in `scripts/` and reports each test as it
//! ends.

mod calls;
pub mod stream;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read as _;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use futures_util::FutureExt as _;
use include_dir::{Dir, include_dir};
use itertools::Itertools as _;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::checkout::{Checkouts, FreshCheckout, Shell, from_project_dir, last_lines};
use super::interface::{
    Observes, RunOutput, RunnerInputs, Running, Screened, Screening, TestInvocation, TestRunner, Tests,
};
use super::pool::{CheckoutPool, PooledCheckout};
use crate::environment::{CacheDir, Environment, Framework, SetupError};
use crate::python::{CallInputs, CallReport, Report, TestResult, TextEdit, path_of, spellings};
use crate::random;
use crate::run::{Digest, EnvironmentFacts, ObjectId, Outcome};
use crate::sandbox::{Command, Finished, Mount, Sandbox};

static PLUGIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/runner/plugin/scripts");

const TIMED_OUT: i32 = 124;

/// The exit codes of a process that the plugin's timers killed: by SIGALRM, and by SIGPROF.
const KILLED_BY_TIMER: [i32; 2] = [128 + 14, 128 + 27];

/// How often a run goes on in a new process after a test has ended the last.
const MAX_RESTARTS: usize = 5;

const MAX_REPORT_BYTES: u64 = 256 << 20;

struct PluginRunner {
    sandbox: Sandbox,
    environment: Environment,
    checkouts: Checkouts,
    pool: CheckoutPool,
    /// pytest's rewritten test modules. See the plugin's `rewritten.py`.
    rewritten: TempDir,
    /// The base holds no file of a stranger's, so its runs may fill `rewritten`.
    is_base_trusted: bool,
    plugin: (CacheDir, Mount),
    /// Until Django's script turns out to take something else for its arguments.
    takes_labels: AtomicBool,
}

/// How the tests to run are found.
#[derive(Clone, Copy)]
struct LoadOptions {
    /// The program gets their files as Django's dotted labels.
    labels: bool,
    targets_conftests_only: bool,
}

struct PluginScript {
    command: Command,
    /// The checkout, as the script sees it.
    root: PathBuf,
    /// Held open from before the run, since the project's code could put a link in its place.
    report: File,
    _exchange_dir: TempDir,
}

impl PluginScript {
    /// Also returns what it reported.
    async fn run(self, sandbox: &Sandbox, max_bytes: u64) -> Result<(Finished, Vec<u8>)> {
        let (finished, mut reported) = (sandbox.run(&self.command).await?, Vec::new());
        self.report.take(max_bytes).read_to_end(&mut reported)?;
        Ok((finished, reported))
    }
}

pub(super) fn prepare<'a>(inputs: &'a RunnerInputs<'a>) -> Option<Running<'a, Box<dyn TestRunner>>> {
    Some(Box::pin(async {
        let environment = inputs.environments.prepare(&inputs.sandbox, &inputs.wanted).await?;
        let plugin = environment.compiled(&version_of(&PLUGIN), |dir| PLUGIN.extract(dir)).await?;
        let (sandbox, checkouts) = (inputs.sandbox.clone(), inputs.checkouts.clone());
        let takes_labels = (environment.tests().command.framework == Framework::Django).into();
        Ok(Box::new(PluginRunner {
            sandbox,
            environment,
            rewritten: checkouts.temporary_dir()?,
            is_base_trusted: inputs.wanted.shareable,
            checkouts,
            pool: CheckoutPool::default(),
            plugin,
            takes_labels,
        }) as Box<dyn TestRunner>)
    }))
}

fn version_of(dir: &Dir) -> String {
    let files = dir.files().map(|file| format!("{} {}", file.path().display(), Digest::of(file.contents())));
    files.chain(dir.dirs().map(version_of)).join(" ")
}

impl TestRunner for PluginRunner {
    fn observes(&self) -> Observes {
        Observes { each_test: true, coverage: true, values: true }
    }

    fn facts(&self) -> &EnvironmentFacts {
        self.environment.facts()
    }

    fn run<'a>(&'a self, invocation: &'a TestInvocation<'a>) -> Running<'a, RunOutput> {
        Box::pin(async move {
            let usual =
                LoadOptions { labels: self.takes_labels.load(Ordering::Relaxed), targets_conftests_only: false };
            let run = self.run_to_the_end(invocation, usual).await?;
            if !run.report.chosen.is_empty() || run.report.out_of_time {
                return Ok(run);
            }
            // One broken conftest file can stop a whole suite at its start.
            if self.is_pytest() && matches!(invocation.tests, Tests::Suite) && run.report.collected.is_empty() {
                return self.run_to_the_end(invocation, LoadOptions { targets_conftests_only: true, ..usual }).await;
            }
            // A script may refuse one label, or take none. Only the base can tell which, since a patch can break any import.
            let is_script = !matches!(&self.environment.tests().command.arguments[..], [.., last] if last == "test");
            let (is_base, are_targets) = (invocation.changed.is_empty(), matches!(invocation.tests, Tests::Targets));
            if usual.labels && is_script && !invocation.ids().is_empty() && (is_base || !are_targets) {
                let again = self.run_to_the_end(invocation, LoadOptions { labels: false, ..usual }).await?;
                if !again.report.chosen.is_empty() {
                    self.takes_labels.fetch_and(!are_targets, Ordering::Relaxed);
                    return Ok(again);
                }
            }
            Ok(run)
        })
    }

    fn shell<'a>(&'a self, tree: &'a ObjectId, changed: &'a [String]) -> Running<'a, Shell<'a>> {
        Box::pin(async move {
            let (checkout, project_dir) = (self.check_out(tree, changed).await?, &self.facts().project_dir);
            let sh = Command { program: "/bin/sh".into(), ..self.environment.python(&checkout.path(), Duration::ZERO) };
            Ok(Shell { checkout, sh, project_dir, sandbox: &self.sandbox, checkouts: &self.checkouts })
        })
    }

    fn screen<'a>(&'a self, how: Screening<'a>, edits: &'a [(&str, &TextEdit)]) -> Running<'a, Vec<Screened>> {
        self.screen_edits(how, edits).boxed()
    }

    fn compare_calls<'a>(
        &'a self,
        base: &'a ObjectId,
        patched: &'a TestInvocation<'a>,
        inputs: &'a CallInputs<'a>,
    ) -> Running<'a, Option<CallReport>> {
        self.compare_on_both_trees(base, patched, inputs).boxed()
    }
}

impl PluginRunner {
    async fn check_out(&self, tree: &ObjectId, changed: &[String]) -> Result<FreshCheckout, SetupError> {
        let checkout = self.checkouts.fresh(tree).await?;
        self.environment.prepare_checkout(&checkout.path(), changed).await?;
        Ok(checkout)
    }

    async fn pooled_checkout(&self, invocation: &TestInvocation<'_>) -> Result<PooledCheckout, SetupError> {
        if let Some(idle) = self.pool.take(invocation.tree) {
            return Ok(idle);
        }
        let checkout = self.check_out(invocation.tree, invocation.changed).await?;
        self.sandbox.hand_over(&checkout.path()).await?;
        Ok(PooledCheckout::new(checkout, invocation.tree.clone()).await?)
    }

    /// A test that ends the process takes no other with it: a new process runs those that the report lacks.
    async fn run_to_the_end(
        &self,
        invocation: &TestInvocation<'_>,
        LoadOptions { labels, targets_conftests_only }: LoadOptions,
    ) -> Result<RunOutput, SetupError> {
        let pooled = self.pooled_checkout(invocation).await?;
        let checkout = &pooled.checkout;
        let watch = self.checkouts.watch(checkout, invocation.changed);
        let (mut report, mut printed, started) = (Report::default(), Vec::new(), Instant::now());
        for _ in 0..=MAX_RESTARTS {
            let (done_before, key) = (report.tests.len(), random::hex::<16>().context("making a key")?);
            let time_left = invocation.time.saturating_sub(started.elapsed());
            // The fields of `Instructions` in the plugin's `protocol.py`.
            let instructions = json!({
                "key": key,
                "target_files": invocation.targets.iter().map(|id| path_of(id)).collect::<BTreeSet<_>>(),
                "targets_conftests_only": targets_conftests_only,
                "first": invocation.first,
                "already_run": done_before,
                "hung": invocation.hung,
                "stop_at_failure": invocation.stop_at_failure,
                "focus": invocation.focus,
                "trace_imports": invocation.trace_imports,
                "watch_reads": invocation.watch_reads,
                "watch": invocation.watch,
                "record_calls": invocation.record_calls,
                "rewritten": self.sandbox.path_of(&self.rewritten_mount(invocation)).display().to_string(),
                "test_seconds": invocation.time_per_test.as_secs_f64(),
                "run_seconds": time_left.as_secs_f64(),
            });
            // The plugin stops by itself between tests. This is for when it cannot.
            let limited = TestInvocation { time: time_left + 3 * invocation.time_per_test, ..*invocation };
            let (finished, records) = self.start("hooks", checkout, &limited, labels, instructions).await?;
            let unfinished = stream::read(&mut report, &records, &key, &self.checkouts.redactor);
            record_exit(&mut report, &finished, unfinished);
            printed.extend(finished.output);
            let can_go_on = !(report.out_of_time || report.forged || invocation.stop_at_failure);
            if !(can_go_on && (done_before + 1..report.chosen.len()).contains(&report.tests.len())) {
                break;
            }
        }
        let output = self.checkouts.readable(&printed);
        (report.last_output, report.files_changed) = (last_lines(&output), watch.changed());
        let elapsed = started.elapsed();
        self.pool.put_back(pooled).await;
        Ok(RunOutput { report, output, arguments: self.arguments(invocation, labels), elapsed })
    }

    async fn screen_edits(&self, how: Screening<'_>, edits: &[(&str, &TextEdit)]) -> Result<Vec<Screened>, SetupError> {
        if edits.is_empty() {
            return Ok(Vec::new());
        }
        let Screening { invocation, ignored, at_import, max_passes } = how;
        let checkout = self.check_out(invocation.tree, invocation.changed).await?;
        // The fields of `Instructions` in the plugin's `screening.py`.
        let instructions = json!({
            "ignored": ignored,
            "at_import": at_import,
            "edits": Vec::from_iter(edits.iter().map(|(path, it)| (path, it.range.start, it.range.end, &it.text))),
            "max_passes": max_passes,
            "control_seconds": if invocation.hung.is_empty() { invocation.time.as_secs_f64() } else { 0.0 },
        });
        let labels = self.takes_labels.load(Ordering::Relaxed);
        let (finished, signs) = self.start("screen", &checkout, &invocation, labels, instructions).await?;
        if finished.exit_code != 0 {
            let output = last_lines(&self.checkouts.readable(&finished.output));
            tracing::debug!(finished.exit_code, output, "a screening ended early");
        }
        let meaning = |sign| match sign {
            b'+' => Screened::Passed,
            b'-' => Screened::Failed,
            _ => Screened::Killed,
        };
        Ok(signs.into_iter().take(edits.len()).map(meaning).collect())
    }

    fn is_pytest(&self) -> bool {
        self.environment.tests().command.framework == Framework::Pytest
    }

    fn rewritten_mount(&self, invocation: &TestInvocation) -> Mount {
        Mount {
            writable: self.is_base_trusted && invocation.changed.is_empty(),
            ..Mount::read_only(self.rewritten.path(), "/grappy/rewritten")
        }
    }

    /// Runs tests under one part of the plugin, with the instructions that every part takes added.
    async fn start(
        &self,
        part: &str,
        checkout: &FreshCheckout,
        invocation: &TestInvocation<'_>,
        labels: bool,
        mut instructions: Value,
    ) -> Result<(Finished, Vec<u8>)> {
        instructions["only"] = json!(invocation.ids().iter().flat_map(|id| spellings(id)).collect::<BTreeSet<_>>());
        instructions["as_targets"] = json!(matches!(invocation.tests, Tests::Targets));
        instructions["after"] = json!(invocation.after);
        instructions["files"] = json!(files_of(invocation));
        instructions["takes_labels"] = json!(labels);
        let mut script = self.script("launch.py", checkout, invocation, instructions)?;

        let (command, arguments) = (&mut script.command, self.arguments(invocation, labels));
        command.args.extend([if self.is_pytest() { "pytest" } else { "unittest" }, part].map(String::from));
        command.args.extend(arguments.iter().map(|it| self.environment.placed(it, &checkout.path())));
        command.cwd = script.root.join(&self.environment.tests().command.dir).components().collect();
        let env = invocation.env.iter().filter(|(name, _)| name != "PYTHONHASHSEED");
        command.env.extend(env.cloned());
        command.mounts.push(self.rewritten_mount(invocation));
        script.command = self.environment.with_servers(script.command);
        script.run(&self.sandbox, MAX_REPORT_BYTES).await
    }

    /// One of the plugin's scripts, with the file of its instructions as its first argument.
    fn script(
        &self,
        name: &str,
        checkout: &FreshCheckout,
        invocation: &TestInvocation,
        mut instructions: Value,
    ) -> Result<PluginScript> {
        let mut command = self.environment.python(&checkout.path(), invocation.time);
        let (plugin, exchange_dir) = (self.plugin.1.clone(), self.checkouts.temporary_dir()?);
        let exchange = Mount::writable(exchange_dir.path(), "/grappy/exchange");
        let inside = |mount: &Mount, name: &str| self.sandbox.path_of(mount).join(name).display().to_string();

        let root = self.sandbox.path_of(command.mounts.first().context("the checkout is not mounted")?);
        instructions["root"] = json!(root.display().to_string());
        instructions["report"] = json!(inside(&exchange, "report"));
        std::fs::write(exchange.host.join("instructions"), instructions.to_string())?;
        let report = File::create_new(exchange.host.join("report"))?;

        command.args.extend([inside(&plugin, name), inside(&exchange, "instructions")]);
        command.env.insert("PYTHONHASHSEED".to_owned(), invocation.hash_seed.to_string());
        command.mounts.extend([plugin, exchange]);
        Ok(PluginScript { command, root, report, _exchange_dir: exchange_dir })
    }

    /// pytest gets files only. The plugin picks the ids, which pytest's own parser can misread.
    fn arguments(&self, invocation: &TestInvocation, labels: bool) -> Vec<String> {
        let (command, files) = (&self.environment.tests().command, files_of(invocation));
        let mut arguments = command.arguments.clone();
        if self.is_pytest() {
            arguments.extend(["--continue-on-collection-errors", "--maxfail=0"].map(String::from));
            arguments.extend(matches!(invocation.tests, Tests::Targets).then(|| "--runxfail".to_owned()));
            arguments.extend(files.iter().map(|path| from_project_dir(path, &command.dir)));
        }
        if files.is_empty() || !self.is_pytest() && !labels {
            arguments.extend(command.suite.iter().cloned());
        }
        arguments
    }
}

/// The files and directories to load tests from. None for the whole suite.
fn files_of<'a>(invocation: &TestInvocation<'a>) -> Vec<&'a str> {
    let own = invocation.ids().iter().map(|id| path_of(id)).sorted();
    let files = Vec::from_iter(invocation.after.iter().map(|id| path_of(id)).chain(own).unique());
    if invocation.ids().is_empty() || invocation.after.iter().any(|id| id == ".") { Vec::new() } else { files }
}

/// `unfinished` is the test that was running when the process ended.
fn record_exit(report: &mut Report, finished: &Finished, unfinished: Option<String>) {
    let timed_out = finished.timed_out || KILLED_BY_TIMER.contains(&finished.exit_code);
    let outcome = if timed_out { Outcome::TimedOut } else { Outcome::Crashed };
    let reason = finished.excess.map(|excess| excess.to_string());
    report.tests.extend(unfinished.map(|id| TestResult { reason, ..TestResult::new(id, outcome) }));
    report.exit_code = if timed_out { TIMED_OUT } else { finished.exit_code };
    report.out_of_time |= finished.timed_out;
}
