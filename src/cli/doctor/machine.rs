//! Checks git, the home directory, the database and the sandbox.

use anyhow::{Result, bail};

use super::checklist::{CheckStatus, Finding};
use crate::cli::context::Context;
use crate::run::{Code, Diagnostic, SandboxFacts};

/// The first that reads its configuration from variables, which is how a token stays out of its arguments.
const OLDEST_GIT: [u32; 2] = [2, 32];

/// A few environments and checkouts.
const MIN_FREE_BYTES: u64 = 2 << 30;

pub(super) async fn check_git() -> Result<Finding> {
    let [major, minor] = OLDEST_GIT;
    let install = format!("Install git {major}.{minor} or later, and put it on PATH.");
    let output = tokio::process::Command::new("git").arg("version").output().await;
    let output = output
        .map_err(|error| Diagnostic::new(Code::Infrastructure, format!("git does not start: {error}."), &install))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let version = printed.split_whitespace().nth(2).unwrap_or("of no known version");
    if version.split('.').map_while(|part| part.parse::<u32>().ok()).lt(OLDEST_GIT) {
        bail!(Diagnostic::new(Code::Infrastructure, format!("git {version} is too old."), install));
    }
    Ok(Finding::new(CheckStatus::Ok, format!("git {version}")))
}

pub(super) fn check_home(context: &Context) -> Result<Finding> {
    let home = context.home()?;
    tempfile::tempfile_in(home).map_err(|error| {
        Diagnostic::new(
            Code::Infrastructure,
            format!("Cannot write in {}: {error}.", home.display()),
            "Set GRAPPY_HOME to a writable directory.",
        )
    })?;
    let disk = nix::sys::statvfs::statvfs(home)?;
    let free = disk.blocks_available().saturating_mul(disk.fragment_size());
    let message = format!("{}, with {} free", home.display(), indicatif::HumanBytes(free));
    Ok(match free < MIN_FREE_BYTES {
        true => {
            Finding::new(CheckStatus::Warning, message).next_step("Make room, or set GRAPPY_HOME to a larger disk.")
        }
        false => Finding::new(CheckStatus::Ok, message),
    })
}

pub(super) async fn check_database(context: &Context) -> Result<Finding> {
    let hint = "Check GRAPPY_DATABASE_URL and its server. Without that setting, Grappy uses SQLite in its home.";
    let with_hint = |error: anyhow::Error| Diagnostic::new(Code::Infrastructure, format!("{error:#}"), hint);
    let database = context.database().map_err(with_hint)?;
    context.store().await.map_err(with_hint)?;
    Ok(Finding::new(CheckStatus::Ok, database.to_string()))
}

pub(super) fn check_sandbox(facts: &SandboxFacts) -> Finding {
    let kind = facts.image.as_ref().map_or(facts.kind.clone(), |image| format!("{} with {image}", facts.kind));
    match (facts.memory_bytes, facts.processes) {
        _ if facts.network => Finding::new(CheckStatus::Warning, "none: a repository's code runs with all your rights")
            .next_step("Set GRAPPY_SANDBOX=auto, unless you trust the code and every patch."),
        (Some(memory), Some(processes)) => {
            Finding::new(CheckStatus::Ok, format!("{kind}: {processes} processes, {} MiB in all", memory >> 20))
        }
        (memory, processes) => {
            let missing = [memory.is_none().then_some("memory"), processes.is_none().then_some("processes")];
            let missing = missing.into_iter().flatten().collect::<Vec<_>>().join(" or ");
            let next_step = match facts.image {
                Some(_) => "Give the engine cgroup v2 with the memory and pids controllers, or use `namespaces`.",
                None => "Run Grappy as an ordinary user.",
            };
            Finding::new(CheckStatus::Warning, format!("{kind}, which cannot limit {missing} here"))
                .next_step(next_step)
        }
    }
}
