//! What a process that runs unattended needs: a sandbox, a log, and a way to be stopped.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::logging;
use super::outcome::hinted;
use super::signals::stop_requested;
use crate::bot::Bot;
use crate::github::GitHub;
use crate::workspace::sandbox::SandboxChoice;

impl Context {
    /// The machine holds the App's key, and runs the code of every repository that installs the App.
    pub fn insist_on_a_sandbox(&self) -> Result<()> {
        if self.settings.sandbox.sandbox_choice == SandboxChoice::None {
            let hint = "Unset GRAPPY_SANDBOX. `grappy doctor` says which sandboxes work here.";
            return Err(hinted("the bot never runs a repository's code without a sandbox", hint));
        }
        Ok(())
    }

    pub async fn bot(&self, github: GitHub) -> Result<Bot> {
        let (store, engine) = (self.store().await?, self.engine(self.models_for_bot()?).await?);
        Ok(Bot {
            store,
            github,
            engine,
            caps: self.settings.caps(),
            has_webhook: self.settings.app.has_webhook(),
            public_url: self.settings.app.public_url.clone().map(Into::into),
        })
    }
}

/// Starts the log. The token is cancelled by SIGTERM or Ctrl-C.
pub fn begin(context: &Context) -> Result<CancellationToken> {
    let flags = &context.settings.monitor;
    logging::start(flags.log_format, flags.log_level, context.redactor.clone());
    let requested = stop_requested()?;
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        requested.await;
        tracing::info!("stopping, and handing back unfinished jobs");
        stopper.cancel();
    });
    Ok(stop)
}
