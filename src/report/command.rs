//! What the evidence says when it rests on a command's exit code.

use super::View;
use super::document::{Fact, Line, code};
use super::words::{count, millis};
use crate::run::{EnvironmentFacts, Purpose, TestRun};

pub(super) const CAVEAT: &str = "This evidence rests on an exit code, which is weaker than a verdict on each test. \
    Code that ends the process with 0, or keeps tests from running, would pass too. Read the diff.";

impl View<'_> {
    pub(super) fn command_fact(&self) -> Option<Fact> {
        let command = self.run.request.command.as_ref()?;
        let picked = command.picked_from.as_ref().map(|file| say![", picked from ", code(file)]).unwrap_or_default();
        let weaker = ". That is weaker than a verdict on each test: Grappy cannot see which tests ran.";
        let frozen = self.run.oracle.as_ref().map(|oracle| {
            say!["Frozen as its definition, the build and the tests: ", count(oracle.files.len(), "file"), "."]
        });
        Some(
            Fact::new("Oracle", say!["The exit code of ", code(&command.line), picked, weaker])
                .weak_if(true)
                .with(frozen),
        )
    }
}

pub(super) fn run_line(run: &TestRun) -> Line {
    let which = if run.purpose == Purpose::Red { ", unpatched" } else { ", patched" };
    let result = format!(": exit code {}, in {}. Tree ", run.exit_code, millis(run.millis));
    say![code(run.arguments.concat()), which, result, code(run.tree.short()), "."]
}

/// What ran the tests.
pub(super) fn toolchains(facts: &EnvironmentFacts) -> String {
    let python = (!facts.python.is_empty()).then(|| format!("Python {}", facts.python));
    let all: Vec<String> = facts.toolchains.iter().cloned().chain(python).collect();
    if all.is_empty() { "the sandbox's own".to_owned() } else { all.join(", ") }
}
