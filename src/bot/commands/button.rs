//! A check run's buttons, and GitHub's Re-run. Each is the command of the same name, for that check run's run.

use anyhow::Result;
use jiff::Timestamp;

use super::order::{Ask, Order};
use super::{approve, reject, respond, retry};
use crate::bot::{Bot, thread_of};
use crate::github::notices::{News, Notice};
use crate::report::Button;

pub async fn obey(bot: &Bot, notice: &Notice, delivery_id: &str, received_at: Timestamp) -> Result<()> {
    let Some(News::Pressed { commit, check_run, button }) = notice.news() else { return Ok(()) };
    let Some(button) = button.map_or(Some(Button::Retry), Button::named) else { return Ok(()) };
    let Some(id) = bot.store.run_of_check(notice.repository.id, commit, check_run).await? else { return Ok(()) };
    let journal = bot.store.journal(&id).await?;
    let issue = match &journal.run().pull_request {
        Some(pull) if pull.branch.commit == *commit => pull.number,
        _ => thread_of(journal.run())?.issue,
    };
    let ask = Ask::by_button(notice, delivery_id, commit, issue, received_at);
    let Some(order) = Order::authorized(bot, ask).await? else { return Ok(()) };
    let run = Some(id.as_str());
    let reply = match button {
        Button::Approve => approve::run(&order, run).await,
        Button::Reject => reject::run(&order, run, None).await,
        Button::Retry => retry::run(&order, (&bot.engine).into(), run, None).await,
    };
    respond(bot, &order, reply).await
}
