//! Settings as plain data. Nothing here reads a file or a variable.
//!
//! Each of the operator's settings is defined once, as a flag. Its variable, its key in `config.toml`, its help and its row
//! in `docs/reference/settings.md` all follow from that definition.

mod app;
mod models;
mod repo;
mod requirement;

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use reqwest::Url;
use secrecy::{ExposeSecret as _, SecretString};

use crate::run::{Caps, Money};

pub use self::app::{ALL_OWNERS, AppConfig, login_in};
pub use self::models::{
    EmbeddingConfig, EndpointsConfig, MIN_PROMPT_TOKENS, ModelConfig, ModelSlot, PROVIDER_NAMES, SlotConfig,
};
#[cfg(test)]
pub use self::{app::logins_in, models::PROVIDER_KEY_VARIABLES};
pub use repo::{CommandChoice, IN_SETTINGS, Network, RepoSettings, ServiceKind, VerifyWhen};
pub use requirement::{Requirement, parse_extras, parse_marker, split_marker};

pub const SANDBOX_MEMORY_MB: u64 = 4096;
pub const SANDBOX_DISK_MB: u64 = 16_384;
pub const SANDBOX_PROCESSES: u64 = 1024;

pub const TRACE_ID_PLACEHOLDER: &str = "{trace_id}";

#[derive(Args, Debug)]
#[command(next_help_heading = "Storage")]
pub struct Settings {
    /// Where Grappy keeps its data, keys and config.toml [default: ~/.grappy]
    ///
    /// Grappy closes it to other users. It has no key in config.toml.
    #[arg(long, env = "GRAPPY_HOME", value_name = "DIR")]
    pub home: Option<PathBuf>,

    /// A PostgreSQL or SQLite URL [default: SQLite in the home directory]
    ///
    /// Write `postgres://USER:PASSWORD@HOST/NAME` or `sqlite://PATH`. Percent-encode the password, or give it in
    /// `PGPASSWORD`. Tables are made on first use.
    #[arg(long, env = "GRAPPY_DATABASE_URL", value_name = "URL")]
    pub database_url: Option<SecretString>,

    /// The Ed25519 key, in PEM, that signs proofs [default: signing-key.pem in the home directory, made on first use]
    ///
    /// `openssl genpkey -algorithm ed25519` writes one.
    #[arg(long, env = "GRAPPY_SIGNING_KEY_FILE", value_name = "FILE")]
    pub signing_key_file: Option<PathBuf>,

    /// Disk for cached environments, in MiB
    #[arg(long, env = "GRAPPY_CACHE_MB", value_name = "N", default_value_t = 10_240)]
    pub cache_mb: u32,

    #[command(flatten)]
    pub model: ModelConfig,

    #[command(flatten)]
    pub embeddings: EmbeddingConfig,

    #[command(flatten)]
    pub sandbox: SandboxConfig,

    #[command(flatten)]
    caps: CapsConfig,

    #[command(flatten)]
    pub app: AppConfig,

    #[command(flatten)]
    pub monitor: MonitorConfig,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxConfig {
    /// auto, namespaces, podman or docker; or none, for a local command on code that you trust
    ///
    /// auto takes the first of the three that works. `serve` and `worker` refuse none.
    #[arg(long = "sandbox", env = "GRAPPY_SANDBOX", value_name = "KIND", default_value = "auto")]
    pub sandbox_choice: SandboxChoice,

    /// The image for Podman or Docker [default: python:3.13]
    ///
    /// It needs `python3`, `sh`, `env` and `timeout`.
    #[arg(long, env = "GRAPPY_SANDBOX_IMAGE", value_name = "IMAGE")]
    pub sandbox_image: Option<String>,

    /// Memory for a test run, in MiB
    #[arg(long, env = "GRAPPY_SANDBOX_MEMORY_MB", value_name = "N", default_value_t = SANDBOX_MEMORY_MB)]
    #[arg(value_parser = clap::value_parser!(u64).range(64..=1 << 30))]
    pub sandbox_memory_mb: u64,

    /// Disk for a test run's workspace, or for one step of a set-up, in MiB
    #[arg(long, env = "GRAPPY_SANDBOX_DISK_MB", value_name = "N", default_value_t = SANDBOX_DISK_MB)]
    #[arg(value_parser = clap::value_parser!(u64).range(16..=1 << 30))]
    pub sandbox_disk_mb: u64,

    /// Processes and threads that a test run may have at once
    #[arg(long, env = "GRAPPY_SANDBOX_PROCESSES", value_name = "N", default_value_t = SANDBOX_PROCESSES)]
    #[arg(value_parser = clap::value_parser!(u64).range(16..=1 << 22))]
    pub sandbox_processes: u64,

    /// Directories of programs that a command may use, read-only, separated by colons
    #[arg(long, env = "GRAPPY_TOOLCHAINS", value_name = "DIRS")]
    pub toolchains: Option<String>,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Caps")]
struct CapsConfig {
    /// Patches that a run may try
    #[arg(long, env = "GRAPPY_CAP_ATTEMPTS", value_name = "N", default_value_t = Caps::default().attempts)]
    attempts: u32,

    /// What a run's model calls may cost, in dollars
    ///
    /// No call starts that could pass it.
    #[arg(long, env = "GRAPPY_CAP_COST_USD", value_name = "USD", default_value_t = Caps::default().cost)]
    cost_usd: Money,

    /// Tokens that a run's model calls may use
    ///
    /// It is all that bounds a model with no price.
    #[arg(long, env = "GRAPPY_CAP_TOKENS", value_name = "N", default_value_t = Caps::default().tokens)]
    tokens: u64,

    /// Time from the ranked suspects to a patch that passes
    #[arg(long, env = "GRAPPY_CAP_REPAIR_SECONDS", value_name = "S", default_value_t = Caps::default().repair_seconds)]
    repair_seconds: u64,

    /// Time to fetch the code, and again to build its environment
    #[arg(long, env = "GRAPPY_CAP_SETUP_SECONDS", value_name = "S", default_value_t = Caps::default().setup_seconds)]
    setup_seconds: u64,

    /// Edits that the built-in search tries when there is no model
    #[arg(long, env = "GRAPPY_CAP_SEARCH_EDITS", value_name = "N", default_value_t = Caps::default().search_edits)]
    search_edits: u32,

    /// Edits that the built-in search tries before a model is asked; 0 asks the model at once
    #[arg(long, env = "GRAPPY_CAP_SEARCH_FIRST", value_name = "N", default_value_t = Caps::default().search_first)]
    search_first: u32,

    /// Time for one run of the targets, a command or the suite; a longer suite is run in part
    #[arg(long, env = "GRAPPY_CAP_SUITE_SECONDS", value_name = "S", default_value_t = Caps::default().suite_seconds)]
    suite_seconds: u64,

    /// Time after which one test, or the import of one test file, counts as hung
    #[arg(long, env = "GRAPPY_CAP_TEST_SECONDS", value_name = "S", default_value_t = Caps::default().test_seconds)]
    test_seconds: u64,

    /// Time to compare calls without a patch and with it; 0 compares none
    #[arg(long, env = "GRAPPY_CAP_BEHAVIOUR_SECONDS", value_name = "S")]
    #[arg(default_value_t = Caps::default().behaviour_seconds)]
    behaviour_seconds: u32,

    /// Time for --bisect to find the commit that brought the failure
    #[arg(long, env = "GRAPPY_CAP_BISECT_SECONDS", value_name = "S")]
    #[arg(default_value_t = Caps::default().bisect_seconds)]
    bisect_seconds: u32,

    /// How often the same patch may be proposed, in whatever layout
    #[arg(long, env = "GRAPPY_CAP_SAME_PATCH", value_name = "N", default_value_t = Caps::default().same_patch)]
    same_patch: u32,

    /// Failures in a row of git, the sandbox, the package index or the model's endpoint
    #[arg(long, env = "GRAPPY_CAP_INFRASTRUCTURE_FAILURES", value_name = "N")]
    #[arg(default_value_t = Caps::default().infrastructure_failures)]
    infrastructure_failures: u32,

    /// Questions that a model may ask about the code, and snippets that it may run, in one run
    #[arg(long, env = "GRAPPY_CAP_LOOK_UPS", value_name = "N", default_value_t = Caps::default().look_ups)]
    look_ups: u32,

    /// Patches to sample for each attempt, of which the best is kept
    #[arg(long, env = "GRAPPY_CAP_BEST_OF", value_name = "N", default_value_t = Caps::default().best_of)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100))]
    best_of: u32,
}

impl Settings {
    pub fn caps(&self) -> Caps {
        let flags = &self.caps;
        Caps {
            attempts: flags.attempts,
            cost: flags.cost_usd,
            tokens: flags.tokens,
            repair_seconds: flags.repair_seconds,
            setup_seconds: flags.setup_seconds,
            search_edits: flags.search_edits,
            search_first: flags.search_first,
            suite_seconds: flags.suite_seconds,
            test_seconds: flags.test_seconds,
            behaviour_seconds: flags.behaviour_seconds,
            bisect_seconds: flags.bisect_seconds,
            same_patch: flags.same_patch,
            infrastructure_failures: flags.infrastructure_failures,
            look_ups: flags.look_ups,
            best_of: flags.best_of,
        }
    }

    /// What the redactor has to mask.
    pub fn secrets(&self) -> Vec<String> {
        let secrets = [&self.app.webhook_secret, &self.app.client_secret, &self.database_url];
        secrets
            .into_iter()
            .flatten()
            .chain(self.model.keys())
            .chain(&self.embeddings.key)
            .map(|secret| secret.expose_secret().trim().to_owned())
            .collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SandboxChoice {
    /// The first that works, and never `None`.
    #[default]
    Auto,
    Namespaces,
    Podman,
    Docker,
    None,
}

#[derive(Debug, thiserror::Error)]
#[error("the sandbox must be auto, namespaces, podman, docker or none")]
pub struct UnknownSandbox;

impl FromStr for SandboxChoice {
    type Err = UnknownSandbox;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "namespaces" => Ok(Self::Namespaces),
            "podman" => Ok(Self::Podman),
            "docker" => Ok(Self::Docker),
            "none" => Ok(Self::None),
            _ => Err(UnknownSandbox),
        }
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Monitoring")]
pub struct MonitorConfig {
    /// How `serve` and `worker` write their log: text or json
    #[arg(long, env = "GRAPPY_LOG_FORMAT", value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,

    /// The least that is worth a line in the log: error, warn, info or debug
    #[arg(long, env = "GRAPPY_LOG_LEVEL", value_name = "LEVEL", default_value = "info", ignore_case = true)]
    pub log_level: LogLevel,

    /// Where `serve` or `worker` gives /metrics and answers probes [default: nowhere; `serve` also answers probes on --listen]
    #[arg(long, env = "GRAPPY_MONITOR_LISTEN", value_name = "HOST:PORT")]
    pub monitor_listen: Option<String>,

    /// A run's trace in your viewer, with {trace_id} where its id goes
    #[arg(long, env = "GRAPPY_TRACE_URL", value_name = "URL", value_parser = viewer_address)]
    pub trace_url: Option<String>,
}

fn viewer_address(text: &str) -> Result<String, &'static str> {
    // A browser escapes the braces of an address that is copied from it.
    let text = text.trim().replace("%7Btrace_id%7D", TRACE_ID_PLACEHOLDER);
    let is_web = Url::parse(&text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    let why = "it has to be an https:// or http:// URL that holds {trace_id}";
    (is_web && text.contains(TRACE_ID_PLACEHOLDER)).then_some(text).ok_or(why)
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}
