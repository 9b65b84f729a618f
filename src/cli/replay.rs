use anyhow::Result;
use serde_json::json;

use super::context::Context;
use super::outcome::Answer;
use super::show::{self, Format};
use crate::report::{self, View};
use crate::run::{Digest, Entry, Event};
use crate::telemetry::traces;

#[derive(clap::Args, Debug)]
pub struct Replay {
    /// The run's id, or the start of it
    run: String,

    /// Print the whole output, prompt, reply or patch of the event with this number
    #[arg(long, value_name = "N", conflicts_with = "json")]
    event: Option<u32>,

    #[command(flatten)]
    format: Format,
}

impl Replay {
    pub async fn run(self, context: &Context) -> Result<Answer> {
        let journal = context.journal(&self.run).await?;
        let log = journal.log();
        let artifacts = show::evidence(context, log).await?;
        let view = View::new(log, &artifacts);
        if let Some(seq) = self.event {
            let record = log.records().iter().find(|(entry, _)| entry.seq == seq);
            let (entry, event) = record.ok_or_else(|| anyhow::anyhow!("the run has events 1 to {}", log.head().seq))?;
            match text_of(event) {
                Some(digest) => {
                    let text = context.store().await?.artifact(digest).await?;
                    context.printer.data(report::visible(&String::from_utf8_lossy(&text)));
                }
                None => context.printer.json(&as_json(entry)?)?,
            }
        } else if self.format.json {
            let mut run = serde_json::to_value(view.json())?;
            run["events"] = log.entries().map(as_json).collect::<Result<_>>()?;
            context.printer.json(&run)?;
        } else {
            context.printer.data(view.replay());
            if let Some(link) = traces::link(log) {
                context.printer.note(format_args!("The run's trace is at {link}"));
            }
        }
        Ok(Answer::Yes)
    }
}

fn text_of(event: &Event) -> Option<Digest> {
    match event {
        Event::ReproAttempted(test_run) | Event::TestRun(test_run) => Some(test_run.output),
        Event::PatchProposed(proposal) | Event::PatchTrimmed { proposal, .. } => Some(proposal.diff),
        Event::ModelCallStarted(intent) => Some(intent.prompt),
        Event::ModelCallFinished(reply) => Some(reply.text),
        Event::ValuesObserved { values } => Some(*values),
        Event::LookedUp(look_up) => Some(look_up.answer),
        Event::SampleDrawn(sample) => sample.proposal.as_ref().map(|proposal| proposal.diff),
        _ => None,
    }
}

fn as_json(entry: &Entry) -> Result<serde_json::Value> {
    let payload: serde_json::Value = serde_json::from_str(&entry.payload)?;
    let Entry { seq, kind, version, actor, previous, hash, .. } = entry;
    Ok(json!({
        "seq": seq, "kind": kind, "version": version, "actor": actor, "at": entry.time(),
        "payload": payload, "previous": previous, "hash": hash,
    }))
}
