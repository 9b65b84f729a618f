//! Where a repository's code is fetched, built and run.

mod command;
mod environment;
mod git;
pub mod pytest;
pub mod sandbox;
mod scratch;
mod settings;
mod shell;
mod watch;

pub use command::{CommandChoice, CommandRunner, Definition};
pub use environment::{Environment, Environments, IndexSettings, SetupError, Toolchains, Tree, Wanted};
pub use git::{Description, Git, History, Remote, Repo, TooLarge, WorkTree};
pub use pytest::{Observed, Pytest, Screened, Screening, Tests, Trial};
pub use scratch::{Room, Scratch};
pub use settings::RepoSettings;
pub use shell::Shell;
