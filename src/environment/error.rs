//! Why there is no environment.

use std::time::Duration;

use crate::config::IN_SETTINGS;
use crate::run::{Code, Diagnostic};
use crate::sandbox::ExceededLimit;

const DETAIL_BYTES: usize = 3000;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The repository or its settings must change.
    #[error("{}", .0.cause)]
    Project(Diagnostic),
    /// Trying again may help.
    #[error(transparent)]
    Infrastructure(#[from] anyhow::Error),
}

impl SetupError {
    pub(super) fn out_of_time(limit: Duration) -> Self {
        Self::Project(Diagnostic::new(
            Code::SetupLimit,
            format!("Setting up the environment took more than {} s.", limit.as_secs()),
            format!("Raise the `setup-seconds` cap, or leave large packages out with `without = [...]` {IN_SETTINGS}."),
        ))
    }

    pub(super) fn over_limit(excess: ExceededLimit) -> Self {
        let setting = match excess {
            ExceededLimit::Memory(_) => "GRAPPY_SANDBOX_MEMORY_MB",
            ExceededLimit::Disk(_) => "GRAPPY_SANDBOX_DISK_MB",
        };
        Self::Project(Diagnostic::new(
            Code::SetupLimit,
            format!("Setting up the environment failed: {excess}."),
            format!("Raise {setting}, or leave large packages out with `without = [...]` {IN_SETTINGS}."),
        ))
    }
}

impl From<Diagnostic> for SetupError {
    fn from(cause: Diagnostic) -> Self {
        Self::Project(cause)
    }
}

impl From<std::io::Error> for SetupError {
    fn from(error: std::io::Error) -> Self {
        Self::Infrastructure(anyhow::Error::new(error).context("cannot use the cache of environments"))
    }
}

/// The end of a command's output, where the error is.
pub fn tail(output: &[u8]) -> String {
    String::from_utf8_lossy(&output[output.len().saturating_sub(DETAIL_BYTES)..]).trim().to_owned()
}
