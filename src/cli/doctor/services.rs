//! Checks the models and the GitHub App.

use anyhow::{Result, bail};

use super::checklist::{CheckStatus, Checklist, Finding};
use crate::cli::context::Context;
use crate::config::ModelSlot;
use crate::model::{Embedder, Model, Prompt};
use crate::run::{Code, Diagnostic};

const REPLY_TOKENS: u32 = 64;

impl Checklist<'_> {
    pub(super) async fn check_models(&mut self) -> Result<()> {
        let none = Finding::new(CheckStatus::Skipped, "None is set, so the built-in search proposes patches.")
            .next_step("To use a model, set GRAPPY_MODEL=PROVIDER:NAME and its key, as docs/setup.md describes.");
        match self.context.models() {
            Ok(Some(models)) => {
                for model in models.all() {
                    self.check(name_of(model.slot()), check_model(model)).await?;
                }
            }
            absent => {
                self.check(name_of(ModelSlot::Main), async { absent.map(|_| none) }).await?;
            }
        }
        if let Some(embedder) = self.context.embedder().transpose() {
            self.check("embeddings", async { check_embeddings(&embedder?).await }).await?;
        }
        Ok(())
    }
}

fn name_of(slot: ModelSlot) -> &'static str {
    match slot {
        ModelSlot::Main => "model",
        ModelSlot::Planner => "planner",
        ModelSlot::Coder => "coder",
        ModelSlot::Reviewer => "reviewer",
        ModelSlot::Fallback => "fallback",
    }
}

async fn check_embeddings(embedder: &Embedder) -> Result<Finding> {
    embedder.embed(&["A test of the connection.".to_owned()]).await?;
    let name = &embedder.model;
    Ok(match embedder.floor {
        Some(_) => Finding::new(CheckStatus::Ok, format!("{name} answers")),
        None => {
            Finding::new(CheckStatus::Warning, format!("{name} answers, but only changes the order of what is found"))
                .next_step("Measure GRAPPY_EMBEDDINGS_FLOOR with `grappy eval --retrieval`, and set it.")
        }
    })
}

async fn check_model(model: &Model) -> Result<Finding> {
    let prompt = Prompt {
        system: "You are the subject of a test of the connection.".to_owned(),
        stable: String::new(),
        user: "Reply with one word.".to_owned(),
        max_output_tokens: REPLY_TOKENS,
    };
    let completion = model.complete(&prompt).await.map_err(|error| model.explain(&error))?;
    let (name, variable) = (model.name(), model.slot().variable());
    Ok(match completion.usage.cost {
        Some(_) => Finding::new(CheckStatus::Ok, format!("{name} answers")),
        None => {
            Finding::new(CheckStatus::Warning, format!("{name} answers, but is unpriced: only tokens cap its cost"))
                .next_step(format!("Set {variable}_INPUT_USD and {variable}_OUTPUT_USD; to 0, if it is free."))
        }
    })
}

pub(super) async fn check_app(context: &Context) -> Result<Finding> {
    let flags = &context.settings.app;
    if flags.app_id.is_none() && flags.webhook_secret.is_none() {
        let finding = Finding::new(CheckStatus::Skipped, "None is set. Local commands do not need one.");
        return Ok(finding.next_step("To run the bot, create a GitHub App with `grappy setup`."));
    }
    let mut github = context.github()?;
    // A database that does not open has its own finding.
    if let Ok(store) = context.store().await {
        github = github.with_legacy_accounts(store);
    }
    let (registration, (installations, _)) =
        tokio::try_join!(github.registration(), github.installations()).map_err(|error| {
            let hint = "Check that the key belongs to GRAPPY_APP_ID, that this machine's clock is right, and \
                    that it can reach GitHub's API.";
            Diagnostic::new(Code::GitHubFailed, error.to_string(), hint)
        })?;
    let (name, lacks) = (&registration.name, registration.lacks(!flags.poll));
    if !lacks.is_empty() {
        let hint =
            "Add them under \"Permissions & events\" in the App's settings, and accept them where it is installed.";
        bail!(Diagnostic::new(Code::InvalidSettings, format!("{name} lacks {}.", lacks.join(", ")), hint));
    }
    let (mut serves_any, mut accounts) = (false, Vec::new());
    for installation in &installations {
        let admission = github.admission(installation).await?;
        let (state, why) = match installation.is_suspended() {
            true => ("not served", "it has suspended the App"),
            false => (if admission.is_served() { "served" } else { "not served" }, admission.reason()),
        };
        let (is_served, lacks) = (admission.is_served() && !installation.is_suspended(), installation.lacks());
        if is_served && !lacks.is_empty() {
            let cause = format!("{} has not accepted {} for {name}.", installation.account(), lacks.join(", "));
            let page = installation.html_url.as_deref().unwrap_or("the installation's settings page");
            bail!(Diagnostic::new(
                Code::InvalidSettings,
                cause,
                format!("An owner of the account can accept that at {page}.")
            ));
        }
        serves_any |= is_served;
        accounts.push(format!(" {} is {state}: {why}.", installation.account()));
        accounts.extend(installation.goes_without().filter(|_| is_served).map(|what| format!(" {what}")));
    }
    let accounts = format!("It serves {}.{}", github.owners().describe(), accounts.concat());
    Ok(if flags.webhook_secret.is_none() && !flags.poll {
        Finding::new(CheckStatus::Warning, format!("{name} works, but `grappy serve` needs its webhook secret"))
            .next_step("Set GRAPPY_WEBHOOK_SECRET to the one in the App's settings, or use --poll.")
    } else if !serves_any {
        Finding::new(
            CheckStatus::Warning,
            format!("{name} works, but is installed on no account that is served. {accounts}"),
        )
        .next_step(format!(
            "Install it at {}, or list the accounts to serve in GRAPPY_OWNERS.",
            registration.install_url()
        ))
    } else {
        Finding::new(CheckStatus::Ok, format!("{name} has the permissions and events that it needs. {accounts}"))
    })
}
