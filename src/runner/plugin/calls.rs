//! Runs the plugin's comparison of calls: a sandbox for each tree, side by side, with a directory that both see.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::PluginRunner;
use crate::environment::SetupError;
use crate::python::{CallInputs, CallReport};
use crate::run::ObjectId;
use crate::runner::TestInvocation;
use crate::runner::checkout::{FreshCheckout, last_lines};
use crate::sandbox::Mount;

const MAX_REPORT_BYTES: u64 = 1 << 20;

struct SideOfComparison<'a> {
    checkout: &'a FreshCheckout,
    is_base: bool,
    shared: &'a Path,
}

impl PluginRunner {
    pub(super) async fn compare_on_both_trees(
        &self,
        base: &ObjectId,
        patched: &TestInvocation<'_>,
        inputs: &CallInputs<'_>,
    ) -> Result<Option<CallReport>, SetupError> {
        let (old, new) = tokio::try_join!(self.check_out(base, &[]), self.check_out(patched.tree, patched.changed))?;
        let shared = self.checkouts.temporary_dir()?;
        let side = |checkout, is_base| SideOfComparison { checkout, is_base, shared: shared.path() };
        // The patch's side only answers, and ends by itself only if it fails. Its report is never read.
        tokio::select! {
            report = self.run_side(side(&old, true), patched, inputs) => Ok(serde_json::from_slice(&report?).ok()),
            ended = self.run_side(side(&new, false), patched, inputs) => Ok(ended.map(|_| None)?),
        }
    }

    async fn run_side(
        &self,
        side: SideOfComparison<'_>,
        invocation: &TestInvocation<'_>,
        inputs: &CallInputs<'_>,
    ) -> Result<Vec<u8>> {
        let (shared, mut instructions) =
            (Mount::writable(side.shared, "/grappy/shared"), serde_json::to_value(inputs)?);
        instructions["shared"] = json!(self.sandbox.path_of(&shared).display().to_string());
        instructions["is_base"] = json!(side.is_base);
        instructions["seconds"] = json!(invocation.time.as_secs_f64());
        let mut script = self.script("compare.py", side.checkout, invocation, instructions)?;
        // Whatever the tests may reach, a made-up call gets no network.
        script.command.network = false;
        script.command.mounts.push(shared);
        let (finished, reported) = script.run(&self.sandbox, MAX_REPORT_BYTES).await?;
        if finished.exit_code != 0 {
            let output = last_lines(&self.checkouts.readable(&finished.output));
            tracing::debug!(finished.exit_code, side.is_base, output, "a comparison of calls ended early");
        }
        Ok(reported)
    }
}
