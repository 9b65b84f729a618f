//! The real binary between the stand-ins for GitHub and a model.
//!
//! Its server only receives, and does not poll. Jobs run when a test says `settle`, so nothing is left to timing.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection as _, FromRow};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::github::contract::contract;
use super::github::webhooks::{Delivery, SECRET};
use super::github::{APP_ID, BOT, CheckRun, Comment, GitHub, Pull, State, private_key};
use super::model::{MODEL_KEY, ScriptedModel};
use super::service::{Log, Server};

/// Gives the `grappy` program, with its home set.
pub type Program = fn(&Path) -> Command;

pub struct World {
    receiver: Mutex<Option<Server>>,
    pub github: GitHub,
    pub model: ScriptedModel,
    /// They override the world's own, and an empty one unsets it.
    pub settings: Vec<(&'static str, String)>,
    pub database_url: String,
    program: Program,
    log: Log,
    runtime: Runtime,
    dir: TempDir,
}

#[derive(Clone, Copy)]
pub struct Issue<'a> {
    world: &'a World,
    pub number: u64,
}

/// A run, as the database has it.
pub struct Run {
    pub id: String,
    pub status: String,
    /// The kind, the actor and the payload of each.
    events: Vec<(String, String, String)>,
}

impl World {
    /// `files` become the repository `name`.
    pub fn new(name: &str, files: &Path, program: Program) -> Self {
        let dir = TempDir::new().unwrap();
        std::fs::write(dir.path().join("app.pem"), private_key()).unwrap();
        Self {
            receiver: Mutex::default(),
            github: GitHub::hosting(name, files),
            model: ScriptedModel::start(),
            settings: Vec::new(),
            database_url: format!("sqlite://{}", dir.path().join("grappy.db").display()),
            program,
            log: Log::default(),
            runtime: Builder::new_current_thread().enable_all().build().unwrap(),
            dir,
        }
    }

    /// A path that is removed with the world.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn grappy(&self, args: &[&str]) -> Command {
        let mut command = (self.program)(self.dir.path());
        command.args(args).envs(self.model.settings()).env("GRAPPY_DATABASE_URL", &self.database_url);
        command.env("GRAPPY_GITHUB_URL", self.github.web_url()).env("GRAPPY_GITHUB_API_URL", self.github.api_url());
        command.env("GRAPPY_APP_ID", APP_ID.to_string()).env("GRAPPY_PRIVATE_KEY_FILE", self.path("app.pem"));
        command.env("GRAPPY_WEBHOOK_SECRET", SECRET).env("GRAPPY_POLL_SECONDS", "0").envs(self.settings.clone());
        command
    }

    /// A server with workers of its own takes over from the one that only receives.
    pub fn go_live(&self) {
        *self.receiver.lock().unwrap() = Some(Server::start(self.grappy(&["serve"]), &self.log));
    }

    /// A server that polls, and runs no job, takes over. Returns once it has logged `words`.
    pub fn poll_until(&self, words: &str) {
        let mut receiver = self.receiver.lock().unwrap();
        *receiver = None;
        let serve = self.grappy(&["serve", "--poll", "--poll-seconds=1", "--workers=0"]);
        receiver.insert(Server::start(serve, &self.log)).wait_for(words);
    }

    /// Grappy starts, reads what it has missed, stops reading, and does the work.
    pub fn catch_up(&self) {
        self.poll_until("caught up with GitHub");
        drop(self.take_server());
        self.settle();
    }

    /// Beside the world's own server. Returns once it has printed `words` and its address.
    pub fn start(&self, args: &[&str], words: &str) -> Server {
        self.launch(self.grappy(args), words)
    }

    pub fn launch(&self, command: Command, words: &str) -> Server {
        Server::announcing(command, &self.log, words)
    }

    pub fn wait_for_log(&self, words: &str) {
        self.receiver.lock().unwrap().as_ref().unwrap().wait_for(words);
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn take_server(&self) -> Server {
        self.receiver.lock().unwrap().take().unwrap()
    }

    /// Runs every job that is due, and those that follow from them.
    pub fn settle(&self) {
        let output = self.grappy(&["worker", "--until-idle"]).output().unwrap();
        self.log.lock().unwrap().push_str(&String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "the worker failed");
    }

    /// As if so much time had passed for the queue: delays and leases run out.
    pub fn pass(&self, seconds: u64) {
        self.query::<(i64,)>(&format!("UPDATE jobs SET due_at = due_at - {}", seconds * 1000));
    }

    /// A worker is killed while it waits for the model's reply with that number, and another takes over.
    pub fn kill_worker_at_call(&self, count: usize) {
        let worker = self.start(&["worker"], "working");
        self.model.wait_for_calls(count);
        drop(worker);
        self.settle_after(3600);
    }

    pub fn settle_after(&self, seconds: u64) {
        self.pass(seconds);
        self.settle();
    }

    pub fn query<T: for<'r> FromRow<'r, AnyRow> + Send + Unpin>(&self, sql: &str) -> Vec<T> {
        sqlx::any::install_default_drivers();
        self.runtime.block_on(async {
            let mut connection = AnyConnection::connect(&self.database_url).await.unwrap();
            let rows = sqlx::query_as(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
            connection.close().await.unwrap();
            rows
        })
    }

    /// Sends a request to the server: a POST if it has a body. Gives the status and the text of the answer.
    pub fn request(&self, path: &str, headers: Vec<(&'static str, String)>, body: Option<Vec<u8>>) -> (u16, String) {
        let mut receiver = self.receiver.lock().unwrap();
        let start = || Server::start(self.grappy(&["serve", "--workers", "0"]), &self.log);
        let url = format!("{}{path}", receiver.get_or_insert_with(start).url);
        let client = super::loopback::client();
        let request = body.map_or(client.get(&url), |body| client.post(&url).body(body));
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.text().await.unwrap())
        })
    }

    /// Signs and sends a delivery, whatever it holds.
    pub fn post(&self, delivery: &Delivery) -> (u16, String) {
        let body = delivery.payload.to_string().into_bytes();
        let headers = [delivery.headers(&body), vec![("content-type", "application/json".to_owned())]].concat();
        self.request("/webhook", headers, Some(body))
    }

    /// Sends a delivery that GitHub could have sent, which must be acknowledged.
    pub fn deliver(&self, delivery: &Delivery) -> u16 {
        let breaches = contract().map(|contract| contract.breaches_in_delivery(delivery)).unwrap_or_default();
        assert!(breaches.is_empty(), "{breaches:#?}");
        let (status, text) = self.post(delivery);
        assert!((200..300).contains(&status), "{status} {text}");
        status
    }

    pub fn open_issue(&self, title: &str, body: &str) -> Issue<'_> {
        self.issue(self.github.state().open_issue(title, body))
    }

    pub fn issue(&self, number: u64) -> Issue<'_> {
        Issue { world: self, number }
    }

    /// Someone does something on GitHub. Grappy hears of it, and settles.
    pub fn happen(&self, act: impl FnOnce(&mut State) -> Delivery) {
        let delivery = act(&mut self.github.state());
        self.deliver(&delivery);
        self.settle();
    }

    /// Grappy's check runs, oldest first.
    pub fn checks(&self) -> Vec<CheckRun> {
        self.github.state().checks.clone()
    }

    /// But for `main`.
    pub fn branches(&self) -> Vec<String> {
        self.git(&["branch", "--format=%(refname:short)"])
            .lines()
            .filter(|name| *name != "main")
            .map(Into::into)
            .collect()
    }

    /// Runs git in the repository that GitHub holds.
    pub fn git(&self, args: &[&str]) -> String {
        self.github.state().git.read(args)
    }

    pub fn tree_of(&self, branch: &str) -> String {
        self.git(&["rev-parse", &format!("{branch}^{{tree}}")])
    }

    #[track_caller]
    pub fn only_pull(&self) -> Pull {
        let pulls = self.github.state().pulls.clone();
        assert_eq!(pulls.len(), 1, "pull requests");
        pulls[0].clone()
    }
}

/// What must hold of every conversation.
impl Drop for World {
    fn drop(&mut self) {
        let log = self.log.lock().map(|log| log.clone()).unwrap_or_default();
        if std::thread::panicking() {
            return eprintln!("Grappy's log:\n{log}");
        }
        let state = self.github.state();
        assert!(!state.tokens.iter().any(|token| token.is_too_wide()), "a token was good for every repository");
        let mut secrets = state.tokens.iter().map(|token| token.secret.as_str()).chain([SECRET, MODEL_KEY]);
        let said = format!("{log} {:?} {:?} {:?} {:?}", state.comments, state.checks, state.pulls, self.model.calls());
        assert_eq!(secrets.find(|secret| said.contains(secret)), None, "a secret got out");
        let check = |exchange| contract().map(|contract| contract.breaches_in_exchange(exchange)).unwrap_or_default();
        let breaches: Vec<_> = state.traffic.iter().flat_map(check).collect();
        assert!(breaches.is_empty(), "{breaches:#?}");
    }
}

impl Issue<'_> {
    /// Writes a comment, and gives the delivery that GitHub has yet to send.
    pub fn write(&self, author: &str, body: &str) -> Delivery {
        let mut state = self.world.github.state();
        let comment = state.add_comment(self.number, author, body);
        state.comment_created(&comment)
    }

    pub fn comment(&self, author: &str, body: &str) {
        self.world.deliver(&self.write(author, body));
    }

    /// Comments, lets Grappy settle, and gives the one reply that came.
    #[track_caller]
    pub fn ask(&self, author: &str, body: &str) -> String {
        let before = self.replies().len();
        self.comment(author, body);
        self.world.settle();
        let mut new = self.replies().split_off(before);
        assert_eq!(new.len(), 1, "replies: {new:?}");
        new.remove(0)
    }

    pub fn comments(&self) -> Vec<Comment> {
        self.world.github.state().comments.iter().filter(|comment| comment.issue == self.number).cloned().collect()
    }

    /// Without their markers.
    pub fn replies(&self) -> Vec<String> {
        self.by_bot(true)
    }

    pub fn status_comments(&self) -> Vec<String> {
        self.by_bot(false)
    }

    #[track_caller]
    pub fn status_comment(&self) -> String {
        let mut comments = self.status_comments();
        assert_eq!(comments.len(), 1, "status comments");
        comments.remove(0)
    }

    fn by_bot(&self, replies: bool) -> Vec<String> {
        let comments = self.comments().into_iter().filter(|comment| comment.author == BOT);
        let wanted = comments.filter(|comment| comment.body.starts_with("<!-- grappy:reply:") == replies);
        wanted.map(|comment| comment.body.split_once('\n').unwrap().1.trim().to_owned()).collect()
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<Run> {
        let runs = format!("SELECT id, status FROM change_runs WHERE issue = {} ORDER BY created_at", self.number);
        let with_events = |(id, status)| {
            let events = format!("SELECT kind, actor, payload FROM fix_events WHERE run_id = '{id}' ORDER BY seq");
            Run { events: self.world.query(&events), id, status }
        };
        self.world.query::<(String, String)>(&runs).into_iter().map(with_events).collect()
    }

    #[track_caller]
    pub fn run(&self) -> Run {
        let mut runs = self.runs();
        assert_eq!(runs.len(), 1, "runs");
        runs.remove(0)
    }
}

impl Run {
    /// The actor and the payload of each event of a kind.
    pub fn events(&self, kind: &str) -> Vec<(&str, Value)> {
        let events = self.events.iter().filter(|event| event.0 == kind);
        events.map(|(_, actor, payload)| (actor.as_str(), payload.parse().unwrap())).collect()
    }

    pub fn request(&self) -> Value {
        self.events("run_created").remove(0).1
    }

    #[track_caller]
    pub fn tested_tree(&self) -> String {
        let (_, request) =
            self.events("approval_requested").pop().unwrap_or_else(|| panic!("{:?}", self.events.last()));
        request["tree"].as_str().unwrap().to_owned()
    }
}
