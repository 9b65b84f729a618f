//! Where the forms go: to the bot's commands, or in local mode to those of the command line.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use futures_util::FutureExt as _;
use futures_util::future::{BoxFuture, Shared};
use tokio::sync::{mpsc, oneshot};

use super::Dashboard;
use crate::bot::{self, Choice, Refused, Wish};
use crate::github::Address;
use crate::run::{Caps, DailyCaps, Digest, Origin, RunId};
use crate::web::access::{Access, Sessions, Standing, Viewer};
use crate::web::page::Problem;

/// How long a form that is sent again counts as the same.
const REMEMBERED: Duration = Duration::from_secs(600);
/// Less than the server allows a request.
const PATIENCE: Duration = Duration::from_secs(20);

type Outcome = Result<Option<RunId>, Problem>;
type Pending = Shared<BoxFuture<'static, Outcome>>;

pub struct Desk {
    pub caps: Caps,
    pub daily_caps: DailyCaps,
    /// Absent where nobody can sign in.
    clerk: Option<Clerk>,
    sent: Mutex<HashMap<Digest, (Instant, Pending)>>,
}

/// Who carries the forms out.
pub enum Clerk {
    Bot(Box<bot::Desk>),
    Local(LocalDesk),
}

pub struct LocalDesk {
    pub errands: mpsc::UnboundedSender<Errand>,
    /// The repository that the server was started in.
    pub here: Option<PathBuf>,
}

pub struct Errand {
    pub task: Task<PathBuf>,
    /// With the run to look at next.
    pub done: oneshot::Sender<anyhow::Result<Option<RunId>>>,
}

/// A form names a repository by its key.
pub enum Task<Repo = String> {
    Decide(RunId, Choice),
    Fix(Repo, Wish),
    Triage(String),
    Reindex(Repo),
}

/// One of the viewer's repositories.
pub struct Repo {
    pub key: String,
    pub name: String,
    pub may_write: bool,
    pub is_archived: bool,
}

impl Desk {
    pub fn new(caps: Caps, daily_caps: DailyCaps, clerk: Option<Clerk>) -> Arc<Self> {
        Arc::new(Self { caps, daily_caps, clerk, sent: Mutex::default() })
    }
}

impl Dashboard {
    pub(super) async fn carry_out(&self, viewer: &Viewer, task: Task) -> Outcome {
        in_time(self.begin(viewer, task)).await
    }

    /// The task runs to its end even if the browser hangs up.
    fn begin(&self, viewer: &Viewer, task: Task) -> Pending {
        let (dashboard, viewer) = (self.clone(), viewer.clone());
        let running = tokio::spawn(async move {
            match (&dashboard.desk.clerk, dashboard.sessions()) {
                (Some(Clerk::Bot(desk)), Some(sessions)) => {
                    on_github(desk, viewer.standing(sessions).await?, task).await
                }
                (Some(Clerk::Local(local)), _) => dashboard.locally(local, task).await,
                _ => Err(Problem::not_found()),
            }
        });
        running.map(|ended| ended.unwrap_or_else(|error| Err(anyhow::Error::from(error).into()))).boxed().shared()
    }

    /// A double click must not open two issues and start two runs. `form` is all that was sent.
    pub(super) async fn carry_out_once(&self, viewer: &Viewer, form: &str, task: Task) -> Outcome {
        in_time(self.begin_once(viewer, form, task)).await
    }

    fn begin_once(&self, viewer: &Viewer, form: &str, task: Task) -> Pending {
        let mut sent = self.desk.sent.lock().unwrap_or_else(PoisonError::into_inner);
        sent.retain(|_, (at, pending)| at.elapsed() < REMEMBERED && !matches!(pending.peek(), Some(Err(_))));
        let key = Digest::of([viewer.form_token(), form].concat());
        sent.entry(key).or_insert_with(|| (Instant::now(), self.begin(viewer, task))).1.clone()
    }

    /// As they are at this moment, by name.
    pub(super) async fn repos_of(&self, viewer: &Viewer) -> Result<(Vec<Repo>, Option<Standing>), Problem> {
        let Some(sessions) = self.sessions() else {
            let local = |path: PathBuf| {
                let name = path.display().to_string();
                Repo { key: Origin::Local { path }.repo_key(), name, may_write: true, is_archived: false }
            };
            return Ok((self.local_repos().await?.into_iter().map(local).collect(), None));
        };
        let standing = viewer.standing(sessions).await?;
        let reached = standing.reach.iter().flat_map(|reach| &reach.repos).map(|repo| Repo {
            key: Origin::github_repo_key(repo.address.repo_id),
            name: repo.address.name.clone(),
            may_write: repo.may_write,
            is_archived: repo.is_archived,
        });
        let mut repos: Vec<_> = reached.collect();
        repos.sort_by_cached_key(|repo| repo.name.to_lowercase());
        Ok((repos, Some(standing)))
    }

    pub(super) fn sessions(&self) -> Option<&Sessions> {
        if let Access::GitHub(door) = &*self.access { Some(&door.sessions) } else { None }
    }

    async fn local_repos(&self) -> Result<Vec<PathBuf>, Problem> {
        let here = if let Some(Clerk::Local(local)) = &self.desk.clerk { local.here.clone() } else { None };
        let others = self.store.local_repos().await?.into_iter().filter(|path| Some(path) != here.as_ref());
        Ok(here.iter().cloned().chain(others.filter(|path| path.is_dir())).collect())
    }

    async fn locally(&self, local: &LocalDesk, task: Task) -> Outcome {
        let known = self.local_repos().await?;
        let path = |key: &str| {
            let is_it = |path: &PathBuf| Origin::Local { path: path.clone() }.repo_key() == key;
            known.into_iter().find(is_it).ok_or_else(unknown_repository)
        };
        let task = match task {
            Task::Decide(run, choice) => Task::Decide(run, choice),
            Task::Fix(key, wish) => Task::Fix(path(&key)?, wish),
            Task::Triage(url) => Task::Triage(url),
            Task::Reindex(key) => Task::Reindex(path(&key)?),
        };
        let (done, outcome) = oneshot::channel();
        local.errands.send(Errand { task, done }).ok();
        Ok(outcome.await.unwrap_or_else(|_| Err(Refused::because("Grappy is stopping.", "Start it again.")))?)
    }
}

async fn on_github(desk: &bot::Desk, Standing { visitor, reach, .. }: Standing, task: Task) -> Outcome {
    let readable: Vec<_> = reach.into_iter().flat_map(|reach| reach.repos).map(|repo| repo.address).collect();
    let address = |key: &str| {
        let is_it = |address: &&Address| Some(address.repo_id) == Origin::github_repo_id(key);
        readable.iter().find(is_it).cloned().ok_or_else(unknown_repository)
    };
    Ok(match task {
        Task::Decide(run, choice) => Some(desk.decide(&visitor, &run, choice).await?),
        Task::Fix(key, wish) => Some(desk.start_fix(&visitor, address(&key)?, wish).await?),
        Task::Triage(url) => Some(desk.start_triage(&visitor, readable, &url).await?),
        Task::Reindex(key) => desk.reindex(&visitor, address(&key)?).await.map(|()| None)?,
    })
}

async fn in_time(pending: Pending) -> Outcome {
    tokio::time::timeout(PATIENCE, pending).await.unwrap_or_else(|_| {
        let (cause, next_step) = ("That is taking a while, and goes on.", "Look at Activity or Settings in a minute.");
        Err(Problem::new(StatusCode::ACCEPTED, "Still at work", cause, next_step))
    })
}

fn unknown_repository() -> Problem {
    let (cause, next_step) = ("That is not one of your repositories here.", "Choose one from the list.");
    Problem::new(StatusCode::NOT_FOUND, "Not found", cause, next_step)
}
