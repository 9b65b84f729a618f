//! The one check of authority, for comments, buttons and forms alike.

use std::cmp::Ordering;

use anyhow::Result;
use jiff::Timestamp;

use crate::bot::messages::Reply;
use crate::bot::{Bot, present, say_once};
use crate::github::notices::Notice;
use crate::github::webhook::CommentEvent;
use crate::github::{Address, GitHub, Reaction, Repository};
use crate::run::{Actor, Caps, Digest, ObjectId, Run, Thread};
use crate::store::{Posted, Shown, Store};

/// A command by someone who may push to the repository.
pub struct Order<'a> {
    pub store: &'a Store,
    pub caps: Caps,
    pub repo: Repository<'a>,
    ask: Ask,
}

/// A command by anyone.
pub struct Ask {
    address: Address,
    sender: String,
    issue: u64,
    default_branch: Option<String>,
    received_at: Timestamp,
    means: Means,
}

enum Means {
    Comment {
        id: u64,
        written_at: Option<Timestamp>,
    },
    Button {
        delivery: Digest,
        commit: ObjectId,
    },
    /// In the dashboard, which answers on its own page.
    Form,
}

impl Ask {
    pub fn by_comment(event: &CommentEvent, received_at: Timestamp) -> Self {
        Self {
            address: event.address(),
            sender: event.sender.login.clone(),
            issue: event.issue.number,
            default_branch: event.repository.default_branch.clone(),
            received_at,
            means: Means::Comment { id: event.comment.id, written_at: event.comment.created_at },
        }
    }

    /// Of a check run on `commit`, which belongs to the conversation on `issue`.
    pub fn by_button(notice: &Notice, delivery: &str, commit: &ObjectId, issue: u64, received_at: Timestamp) -> Self {
        Self {
            address: notice.address(),
            sender: notice.sender.login.clone(),
            issue,
            default_branch: notice.repository.default_branch.clone(),
            received_at,
            means: Means::Button { delivery: Digest::of(delivery), commit: commit.clone() },
        }
    }

    /// `issue` is 0 while there is none yet.
    pub fn by_form(address: Address, login: &str, issue: u64) -> Self {
        let (sender, received_at) = (login.to_owned(), Timestamp::now());
        Self { address, sender, issue, default_branch: None, received_at, means: Means::Form }
    }
}

impl<'a> Order<'a> {
    /// Anyone else gets no sign at all, so a stranger cannot make the bot write.
    pub async fn authorized(bot: &'a Bot, ask: Ask) -> Result<Option<Self>> {
        Self::checked(&bot.store, &bot.github, bot.caps, ask).await
    }

    pub async fn checked(store: &'a Store, github: &'a GitHub, caps: Caps, ask: Ask) -> Result<Option<Self>> {
        let repo = present(store, github, ask.address.clone()).await?;
        if !repo.may_write(&ask.sender).await? {
            tracing::info!(sender = ask.sender, "ignored a command from someone without write access");
            return Ok(None);
        }
        Ok(Some(Self { store, caps, repo, ask }))
    }

    /// A delivery names the default branch, and a form does not.
    pub async fn with_default_branch(mut self) -> Result<Self> {
        self.ask.default_branch = self.repo.default_branch().await?;
        Ok(self)
    }

    /// A form sends back what its page showed, and so has no need of times to tell what its author saw.
    pub fn names_what_was_shown(&self) -> bool {
        matches!(self.ask.means, Means::Form)
    }

    pub fn actor(&self) -> Actor {
        Actor::GitHub(self.ask.sender.clone())
    }

    pub fn default_branch(&self) -> Option<&str> {
        self.ask.default_branch.as_deref()
    }

    /// Where it was given, and where a run that it starts will report.
    pub fn thread(&self) -> Thread {
        let Address { installation_id, repo_id, name } = self.repo.address().clone();
        let comment_id = if let Means::Comment { id, .. } = self.ask.means { Some(id) } else { None };
        Thread {
            installation_id,
            repo_id,
            repo: name,
            repo_url: self.repo.web_url(),
            issue: self.ask.issue,
            comment_id,
        }
    }

    /// Its place among the comments, if it is one.
    pub fn posted(&self) -> Option<Posted> {
        let Thread { repo_id, issue, comment_id, .. } = self.thread();
        Some(Posted { repo_id, issue, comment_id: comment_id? })
    }

    /// How its comment stands in time to the one that started the run, if both are comments. Their ids only grow.
    pub fn compared_to_start_of(&self, run: &Run) -> Option<Ordering> {
        Some(self.posted()?.comment_id.cmp(&run.request.origin.thread()?.comment_id?))
    }

    /// What its author can have read of a run: the status comment, or the check run that has the button or the draft.
    pub async fn sight_of(&self, run: &Run) -> Result<Option<Shown>> {
        Ok(match &self.ask.means {
            Means::Comment { .. } if run.is_triage() => self.store.check_run(&run.id, &run.request.base.commit).await?,
            Means::Comment { .. } => self.store.status_comment(&run.id).await?,
            Means::Button { commit, .. } => self.store.check_run(&run.id, commit).await?,
            Means::Form => None,
        })
    }

    /// GitHub's time catches a delivery that came late, but has whole seconds only. Ours catches the rest.
    pub fn was_given_before(&self, time: Timestamp) -> bool {
        let is_earlier = |written: Timestamp| written.as_second() < time.as_second();
        self.ask.received_at < time
            || matches!(self.ask.means, Means::Comment { written_at: Some(written), .. } if is_earlier(written))
    }

    /// A courtesy, which must not hold up the command.
    pub async fn react(&self, reaction: Reaction) {
        if let Means::Comment { id, .. } = self.ask.means
            && let Err(error) = self.repo.react(id, reaction).await
        {
            tracing::warn!(error = error.to_string(), "could not react");
        }
    }

    pub async fn answer(&self, reply: &Reply, site: Option<&str>) -> Result<()> {
        let (subject, text) = match &self.ask.means {
            Means::Comment { id, .. } => (id.to_string(), reply.leading_to(site)),
            Means::Button { delivery, .. } => (format!("{delivery:.12}"), reply.to_a_button_of(&self.ask.sender, site)),
            Means::Form => return Ok(()),
        };
        say_once(&self.repo, self.ask.issue, &subject, self.ask.received_at, &text).await
    }
}
