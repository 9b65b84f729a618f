//! `grappy worker`: workers with no receiver.

use anyhow::Result;

use super::context::Context;
use super::outcome::{Answer, hinted};
use super::service;
use crate::bot::{self, Until};

#[derive(clap::Args, Debug)]
pub struct Worker {
    /// Exit once no job is due or running
    #[arg(long)]
    until_idle: bool,
}

impl Worker {
    pub async fn run(self, context: &Context) -> Result<Answer> {
        let workers = context.settings.app.workers;
        if workers == 0 {
            return Err(hinted(
                "a worker with no room for a run would never finish one",
                "Set GRAPPY_WORKERS to 1 or more.",
            ));
        }
        context.insist_on_a_sandbox()?;
        let (bot, monitor) = (context.bot(context.github()?).await?, context.monitor().await?);

        let stop = service::begin(context)?;
        tracing::info!(workers, "working");
        let until = if self.until_idle { Until::Idle } else { Until::Stopped };
        let working = bot::work(bot, context.home()?, workers, until, stop.clone());
        monitor.during(&context.store().await?, &stop, working).await?;
        Ok(Answer::Yes)
    }
}
